"""A stand-in for the Slicer application: Kitware's real scene and views, with PySide6 held to PythonQt's rules."""
