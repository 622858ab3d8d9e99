"""A clinician's review of one CT: states, corrections, undo, the record and its export. No Slicer and no Qt."""
