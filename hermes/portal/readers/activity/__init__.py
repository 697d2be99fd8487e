"""What the agent did: its tool calls, how its turns ended, and what waits for a person."""
