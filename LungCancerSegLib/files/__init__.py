"""Reading and writing scans and contours."""
