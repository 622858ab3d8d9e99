"""Candidates, their measurements, and metrics against a reference."""
