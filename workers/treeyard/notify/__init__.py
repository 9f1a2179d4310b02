"""Telling people and services what the fleet has done, by webhook or by command."""
