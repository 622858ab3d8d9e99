"""Reading, writing and extending RT structure sets."""
