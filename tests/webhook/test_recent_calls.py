import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from podmuster.webhook.groups import RecentCalls


def test_a_success_is_remembered_for_a_moment_and_use_does_not_prolong_that():
    now, calls = 0.0, []
    recent = RecentCalls(1, lambda: now)

    def write():
        calls.append(now)
        return True

    for tenths in (0, 5, 9, 10, 15):
        now = tenths / 10
        assert recent.share("g", write)
    assert recent.share("other", write)
    assert calls == [0, 1, 1.5]


def test_a_failure_is_not_remembered():
    recent = RecentCalls(60)
    assert not recent.share("g", lambda: False)
    with pytest.raises(ZeroDivisionError):
        recent.share("g", lambda: 1 / 0)
    assert recent.share("g", lambda: True)


def test_callers_wait_for_the_call_in_flight_and_other_keys_do_not():
    arrivals, finish, written = threading.Semaphore(0), threading.Event(), []

    def clock():
        arrivals.release()
        return 0

    def write():
        finish.wait(30)
        written.append("g")
        return True

    recent = RecentCalls(60, clock)
    with ThreadPoolExecutor(8) as pool:
        callers = [pool.submit(lambda: (recent.share("g", write), list(written))) for _ in range(8)]
        assert all(arrivals.acquire(timeout=30) for _ in callers)
        assert recent.share("other", lambda: True)
        finish.set()
    assert [caller.result() for caller in callers] == [(True, ["g"])] * 8
