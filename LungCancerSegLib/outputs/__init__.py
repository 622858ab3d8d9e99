"""The result folders that the commands write, with their reports, pictures and pages."""
