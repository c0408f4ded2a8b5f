"""Settings of the Python interpreter that suit the controller."""

import gc
import sys


def tune_interpreter() -> None:
    # Records form no cycles and live long, so frequent collections would walk them all and find nothing.
    gc.freeze()
    gc.set_threshold(20_000, 10, 50)
    # A thread that sends a release needs the interpreter several times, and would wait 5 ms for it each time.
    sys.setswitchinterval(0.001)
