"""What Treeyard knows of npm, Cargo, uv and the other package managers. Start at `known.py`."""
