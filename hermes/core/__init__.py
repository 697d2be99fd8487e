"""The skill framework."""
