"""Records that more than one adapter shows. Adapters import these, never each other."""
