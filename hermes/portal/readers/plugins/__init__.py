"""Plugin folders, and which plugins a profile loads."""
