"""The repo's commit hooks. Treeyard commits without them, so each needs a gate. Start at `find.py`."""
