"""The filter: a process on the host's network, through which one command reaches the hosts that it may.

It answers the lookup of an allowed name with a made-up address, and carries what arrives at that address to
the real one. So a command needs no proxy setting. It is loaded when the command first uses the network.
That command waits meanwhile, so modules that are slow to load (`typing`, `logging`, `asyncio`) are avoided.
"""
