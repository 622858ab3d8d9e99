"""Training and studies, built on LungCancerSegLib. Not part of the Slicer extension."""
