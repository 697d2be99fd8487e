"""What the logs domain reads, as plain values."""
