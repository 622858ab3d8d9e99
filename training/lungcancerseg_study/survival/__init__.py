"""Predicting five-year survival from the features of manual and of automatic contours."""
