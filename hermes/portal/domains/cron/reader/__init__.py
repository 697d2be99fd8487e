"""What the cron domain reads, as plain values."""
