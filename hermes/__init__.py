"""Hermes Portal: a read-only view of a Hermes Agent home, and a small skill runner."""

__version__ = "0.1.0"
