"""The collections and pages of the agents domain."""
