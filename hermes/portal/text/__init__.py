"""Pure functions from text to text: masking, Markdown, schedules, numbers and times."""
