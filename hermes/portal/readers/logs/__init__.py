"""Log files and their records."""
