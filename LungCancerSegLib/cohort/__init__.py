"""Running many cases."""
