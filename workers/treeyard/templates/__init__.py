"""What `setup` made, and giving it to workspaces. Start at `seed.py`."""
