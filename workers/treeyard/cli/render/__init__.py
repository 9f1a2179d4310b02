"""Putting tasks and results into text for a terminal."""
