"""Contour files of any format: reading and writing them, and checking that they belong to a scan."""
