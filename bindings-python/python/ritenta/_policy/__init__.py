"""Policies, and runs for callers who write their own loop."""
