"""Who starts, who waits and why: a pure function of a snapshot and a time."""
