"""Keeps a model's key on the host. A CLI is given a placeholder, and the relay puts the key in its place."""

from treeyard.agents.relay.listener import open_relay
from treeyard.agents.relay.routes import Refusal, Relay, is_loopback

__all__ = ["Refusal", "Relay", "is_loopback", "open_relay"]
