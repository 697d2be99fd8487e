"""Compare a profile with a snapshot, a backup or another profile."""
