"""The widgets. They show the logic's state and pass clicks on to it, and hold no rules of their own."""
