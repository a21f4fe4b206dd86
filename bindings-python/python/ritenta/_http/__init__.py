"""What the HTTP adapters are built from."""
