"""The rules of a review that spans the phases of a 4D-CT."""
