"""The training methods. Each turns prepared scans into the networks and the recipe of a model."""
