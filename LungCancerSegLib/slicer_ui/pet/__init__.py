"""Finding a PET, laying it over the CT, and measuring on it."""
