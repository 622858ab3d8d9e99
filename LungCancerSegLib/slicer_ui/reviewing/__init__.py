"""The plain case: searching a CT, deciding on its candidates, and exporting them."""
