"""DICOM: CT series in, structure sets and segmentations in and out."""
