"""Training the corrector on lesions that a simulated person corrects, one prompt a step."""
