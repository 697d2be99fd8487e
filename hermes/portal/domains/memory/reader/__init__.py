"""What the memory domain reads, as plain values."""
