"""Correcting a contour from prompts."""
