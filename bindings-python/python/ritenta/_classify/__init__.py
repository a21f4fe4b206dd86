"""Pulling the fields out of errors and replies, for the core to judge."""
