"""Memory files, and their copies in backups."""
