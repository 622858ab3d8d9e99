"""Cohort studies: contour evaluation, radiomics and five-year survival."""
