"""Running the panel's tests, and taking its pictures, in the real Slicer."""
