"""The study commands."""
