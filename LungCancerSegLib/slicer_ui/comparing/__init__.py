"""Choosing reference contours, and scoring the review against them."""
