"""The hermes> prompt."""
