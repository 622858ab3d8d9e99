"""Reading a DICOM PET as body-weight SUV."""
