"""Thin helpers around Slicer's nodes and views."""
