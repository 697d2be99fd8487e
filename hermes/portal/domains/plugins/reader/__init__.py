"""What the plugins domain reads, as plain values."""
