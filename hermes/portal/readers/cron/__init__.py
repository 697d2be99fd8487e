"""Scheduled jobs, their runs and their reports."""
