"""The Slicer module: the only code that imports slicer, qt, ctk or vtk."""
