"""Hermes Portal: a read-only web view of a Hermes Agent home."""
