"""The trainer, built on LungCancerSegLib. Not part of the Slicer extension."""

from LungCancerSegLib import __version__

__all__ = ["__version__"]
