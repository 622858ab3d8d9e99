"""Hand-crafted and deep features, and their agreement between manual and automatic contours."""
