"""Conversations and spend, from state.db."""
