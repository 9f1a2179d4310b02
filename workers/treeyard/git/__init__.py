"""The only code that starts git on the host."""
