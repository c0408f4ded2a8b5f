import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from podmuster.quantity import (
    LARGEST,
    UNIT,
    format_quantity,
    format_resources,
    maximum,
    parse_quantity,
    parse_resources,
    times,
    total,
)
from tests.shared.seeded import seeded

SCALES = {
    "": 1,
    "n": Fraction(1, 10**9),
    "u": Fraction(1, 10**6),
    "m": Fraction(1, 1000),
    **{suffix: 1000**power for power, suffix in enumerate("kMGTPE", 1)},
    **{f"{suffix}i": 1024**power for power, suffix in enumerate("KMGTPE", 1)},
    **{f"{letter}{power}": Fraction(10) ** power for letter in "eE" for power in (-7, -1, 0, 3, 25)},
}


@pytest.mark.parametrize(
    ("text", "thousandths"),
    [
        ("4", 4000),
        ("+.5", 500),
        ("5.", 5000),
        ("500m", 500),
        ("1n", 1),
        ("-0", 0),
        ("1.5Gi", 1536 * 2**20 * UNIT),
        ("1E", 10**18 * UNIT),
        ("1E3", 1000 * UNIT),
        ("1e-999999", 1),
        ("0e999999", 0),
        ("1e999999", LARGEST),
        ("1e" + "9" * 60, LARGEST),
    ],
)
def test_a_quantity_is_read_in_thousandths(text, thousandths):
    assert parse_quantity(text) == thousandths


@pytest.mark.parametrize(
    "text",
    ["", ".", "m", "1K", "1gi", "1GB", "1 Gi", "NaN", "1_000", "0x10", "1e", "1e1.5", "1\n", "٤", "-1", "1" * 65],
)
def test_anything_else_is_no_quantity(text):
    with pytest.raises(ValueError, match="quantity"):
        parse_quantity(text)


@seeded
@given(st.integers(0, 10**12), st.text("0123456789", max_size=12), st.sampled_from(sorted(SCALES)))
def test_a_quantity_is_its_exact_value_rounded_up(whole, fraction, suffix):
    exact = Fraction(f"{whole}.{fraction}0") * SCALES[suffix]
    assert parse_quantity(f"{whole}.{fraction}{suffix}") == min(math.ceil(exact * UNIT), LARGEST)


@seeded
@given(
    st.sampled_from(["cpu", "memory"]), st.integers(0, 9000), st.sampled_from([1, 1000, 10**9, 1000 << 10, 1000 << 40])
)
def test_a_written_quantity_reads_back_the_same(resource, count, scale):
    assert parse_quantity(format_quantity(resource, count * scale)) == count * scale


def test_resources_are_written_canonically():
    typed = {
        "cpu": 4.0,
        "memory": "12288Mi",
        "a.io/gpu": "0.5",
        "b.io/gpu": 1024,
        "hugepages-2Mi": "2048",
        "pods": "0k",
    }
    written = {
        "cpu": "4",
        "memory": "12Gi",
        "a.io/gpu": "500m",
        "b.io/gpu": "1024",
        "hugepages-2Mi": "2Ki",
        "pods": "0",
    }
    assert format_resources(parse_resources(typed)) == written


def test_arithmetic_is_per_resource():
    lists = [{"cpu": 4, "memory": 1}, {"cpu": 2, "memory": 8, "gpu": 1}]
    assert maximum(lists) == {"cpu": 4, "memory": 8, "gpu": 1}
    assert total(lists) == {"cpu": 6, "memory": 9, "gpu": 1}
    assert times(lists[0], 3) == {"cpu": 12, "memory": 3}
