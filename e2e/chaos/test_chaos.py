"""One short seed. `python -m e2e.chaos` is the long run."""

from e2e.chaos.run import run_seed


def test_the_promises_hold_under_every_kind_of_fault(tmp_path):
    outcome = run_seed(seed=0, least_faults=30, rounds=1, keep=tmp_path)
    assert not outcome.failure, outcome.failure
