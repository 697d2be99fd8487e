"""Hermes's state.db, which most domains read: sessions, messages, spend and tool calls."""
