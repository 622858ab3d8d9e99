"""Exporting contours: the check before export, the files, and the report."""
