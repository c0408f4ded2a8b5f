"""Numbers as people read them in messages."""

from collections.abc import Mapping

from podmuster.quantity import format_quantity


def amounts(resources: Mapping[str, int]) -> str:
    listed = [f"{format_quantity(name, amount)} {name}" for name, amount in sorted(resources.items())]
    return ", ".join(listed) or "a pod slot"
