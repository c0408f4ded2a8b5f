"""Assertions on a cluster that is still moving.

`read` is called again and again. `expected` is a value that it must equal, or a test of the value; by default the value
must be true. A read that finds no object, key or item yet, or fails an assert of its own, does not match.
"""

import time
from pprint import pformat

from podmuster.errors import ApiError

_INTERVAL = 0.1


def eventually(read, expected=bool, timeout=45):
    """Returns the first value that matches."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        value, matches = _look(read, expected)
        if matches:
            return value
        if time.monotonic() > deadline:
            raise AssertionError(f"not within {timeout} s. {_account(expected, value)}")
        time.sleep(_INTERVAL)


def consistently(read, expected=bool, seconds=1.5):
    """Returns the last value, if every one matched."""
    __tracebackhide__ = True
    start = time.monotonic()
    while True:
        value, matches = _look(read, expected)
        passed = time.monotonic() - start
        if not matches:
            raise AssertionError(f"stopped holding after {passed:.1f} s. {_account(expected, value)}")
        if passed > seconds:
            return value
        time.sleep(_INTERVAL)


def _look(read, expected):
    try:
        value = read()
    except (ApiError, LookupError, AssertionError) as error:
        return error, False
    try:
        return value, expected(value) if callable(expected) else value == expected
    except LookupError:
        return value, False


def _account(expected, value):
    wanted = "" if callable(expected) else f"Expected:\n{pformat(expected)}\n"
    return f"{wanted}Last seen:\n{pformat(value, width=120)[:6000]}"
