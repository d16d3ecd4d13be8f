"""Facts about a function that passes rely on. Each answers conservatively when unsure."""
