"""Cloning, evicting, deduplicating and measuring. Like `base.tree`, these follow no link beneath a root."""
