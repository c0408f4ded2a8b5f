"""The read-only page that `podmuster dashboard` serves."""
