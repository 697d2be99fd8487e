"""What the agents domain reads, as plain values."""
