"""The error that command lines show as one line instead of a traceback."""


class UserError(Exception):
    """A mistake in the user's options or files. The message names the cause and the fix."""
