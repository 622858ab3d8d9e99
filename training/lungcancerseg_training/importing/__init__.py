"""Converting the results of nnU-Net v2 into a model folder."""
