"""Reviewing a batch, one patient at a time."""
