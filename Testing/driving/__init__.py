"""Playing a user of the panel, in the same way on the stand-in and in the real Slicer."""
