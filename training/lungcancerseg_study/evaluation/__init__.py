"""Scoring automatic contours against references, over a cohort."""
