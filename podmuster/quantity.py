"""Kubernetes quantities as whole numbers of thousandths, and lists of them."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

# Thousandths of a unit for every resource: one CPU is 1000, and so is one byte or one GPU.
Resources = dict[str, int]

GPU = "nvidia.com/gpu"

UNIT = 1000
LARGEST = (2**63 - 1) * UNIT
_LONGEST = 64
_QUANTITY = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?(?:[eE]([+-]?[0-9]+)|([KMGTPE]i|[numkMGTPE])?)")
_DECIMAL = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}


@lru_cache(maxsize=4096)
def parse_quantity(text: str) -> int:
    """Read a quantity, rounding up. Anything past LARGEST is LARGEST, which no node can offer."""
    match = _QUANTITY.fullmatch(text) if len(text) <= _LONGEST else None
    if not match or not (match[2] or match[3]):
        raise ValueError("not a Kubernetes quantity")
    fraction = match[3] or ""
    digits = int(match[2] + fraction) << _BINARY.get(match[5], 0)
    if digits and match[1] == "-":
        raise ValueError("a quantity cannot be negative")
    exponent = int(match[4] or _DECIMAL.get(match[5], 0)) - len(fraction) + 3
    scale: int = 10 ** min(abs(exponent), 2 * _LONGEST)
    return min(digits * scale if exponent >= 0 else -(-digits // scale), LARGEST)


def format_quantity(resource: str, amount: int) -> str:
    """Write an amount in its shortest canonical form: 4, 500m, 12Gi."""
    if amount % UNIT:
        return f"{amount}m"
    whole = amount // UNIT
    scales = {suffix: 10**power for suffix, power in _DECIMAL.items() if power > 0}
    if "memory" in resource or "storage" in resource or resource.startswith("hugepages-"):
        scales |= {suffix: 1 << bits for suffix, bits in _BINARY.items()}
    forms = [f"{whole // scale}{suffix}" for suffix, scale in scales.items() if whole % scale == 0]
    return min([str(whole), *forms], key=len)


def parse_resources(listed: Mapping[str, str | int | float]) -> Resources:
    """An amount that cannot be read is more than any node has, so that its owner waits and nobody else does."""
    resources = {}
    for resource, amount in listed.items():
        try:
            resources[resource] = parse_quantity(str(amount))
        except ValueError:
            resources[resource] = LARGEST
    return resources


def format_resources(resources: Mapping[str, int]) -> dict[str, str]:
    return {resource: format_quantity(resource, resources[resource]) for resource in sorted(resources)}


def total(lists: Iterable[Mapping[str, int]]) -> Resources:
    result: Resources = {}
    for resources in lists:
        for resource, amount in resources.items():
            result[resource] = result.get(resource, 0) + amount
    return result


def maximum(lists: Iterable[Mapping[str, int]]) -> Resources:
    """The largest amount of each resource."""
    result: Resources = {}
    for resources in lists:
        for resource, amount in resources.items():
            result[resource] = max(result.get(resource, 0), amount)
    return result


def times(resources: Mapping[str, int], count: int) -> Resources:
    return {resource: amount * count for resource, amount in resources.items()}
