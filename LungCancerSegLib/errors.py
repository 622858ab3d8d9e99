"""The one kind of error that is shown to users without a traceback."""


class InputError(Exception):
    """Something the user can put right. The message is one line that names the cause and the remedy."""
