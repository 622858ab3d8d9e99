"""The layout of the views, its second axial view, and the lungs in 3D."""
