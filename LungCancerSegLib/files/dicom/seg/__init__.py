"""Reading and writing DICOM segmentations."""
