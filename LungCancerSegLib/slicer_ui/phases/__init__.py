"""Carrying a contour through a 4D-CT, or to another CT of the patient."""
