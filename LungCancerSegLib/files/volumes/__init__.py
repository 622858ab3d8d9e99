"""Reading and writing NIfTI, NRRD and MetaImage volumes."""
