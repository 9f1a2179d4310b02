"""What a command takes from this host: toolchains, package mirrors and variables."""
