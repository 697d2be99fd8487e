"""What the vault domain reads, as plain values."""
