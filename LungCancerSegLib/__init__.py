"""Finds and outlines lung tumours on CT. Research use only."""

__version__ = "0.1.0"
