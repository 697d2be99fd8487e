"""Hermes Portal: a read-only lens over a Hermes Agent home, and a small skill runner."""

__version__ = "0.1.0"
