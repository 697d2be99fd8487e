"""Profiles: their routes, permissions, tasks and snapshots."""
