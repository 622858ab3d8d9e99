"""The widgets. They show the logic's state, and run its actions."""
