"""Carrying out the core's decisions: calling, sleeping and cancelling."""
