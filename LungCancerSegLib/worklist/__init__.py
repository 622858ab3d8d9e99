"""A batch as a list of patients to review, and the reviews that are saved beside its results."""
