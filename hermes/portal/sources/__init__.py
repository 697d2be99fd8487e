"""How things are opened: the home, SQLite stores, files, and caches that notice change."""
