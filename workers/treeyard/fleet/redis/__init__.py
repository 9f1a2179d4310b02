"""The fleet's Redis: running a private one, and checking somebody else's."""
