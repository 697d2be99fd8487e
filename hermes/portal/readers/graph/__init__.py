"""A code-review-graph store."""
