"""Skill folders, and which skills a profile sees."""
