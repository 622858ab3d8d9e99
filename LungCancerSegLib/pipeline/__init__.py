"""From a CT to ranked candidates."""
