"""Running commands with no sandbox."""
