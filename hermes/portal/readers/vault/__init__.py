"""An Obsidian vault."""
