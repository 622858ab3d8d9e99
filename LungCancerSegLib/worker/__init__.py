"""The child process that does the panel's slow work, and its client. No Slicer and no Qt."""
