"""podmuster's benchmark. Run it with `python -m bench`; docs/performance.md gives the method."""
