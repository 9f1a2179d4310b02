"""What judges a change: the built-in checks of `checks.py`, then the repo's own gates. Start at `run.py`."""
