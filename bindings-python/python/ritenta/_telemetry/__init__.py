"""Log lines and hooks."""
