"""Installing the packages that Slicer lacks."""
