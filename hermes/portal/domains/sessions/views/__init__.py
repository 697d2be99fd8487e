"""The collections and pages of the sessions domain."""
