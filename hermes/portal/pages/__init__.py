"""The views: each gathers collections from the domains for the renderer to draw."""
