"""What the skills domain reads, as plain values."""
