"""The correction tools, from the mouse to the redrawn contour."""
