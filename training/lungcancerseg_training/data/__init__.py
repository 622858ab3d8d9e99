"""From raw files to prepared scans, split by patient."""
