"""Hermes Portal: a read-only web lens over a Hermes Agent home."""
