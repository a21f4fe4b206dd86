"""Batches: a call for each item, under the core's batch machine."""
