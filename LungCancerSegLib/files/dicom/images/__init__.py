"""Finding DICOM image series, sorting their slices, and decoding them."""
