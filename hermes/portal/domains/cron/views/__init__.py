"""The collections and pages of the cron domain."""
