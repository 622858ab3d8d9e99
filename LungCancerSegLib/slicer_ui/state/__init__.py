"""What all features share: the open review, the running job, the events and the settings."""
