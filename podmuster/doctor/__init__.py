"""Checks an installation, and says how to mend what it finds."""
