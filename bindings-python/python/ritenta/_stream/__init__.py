"""Streams, which are retried until their first content."""
