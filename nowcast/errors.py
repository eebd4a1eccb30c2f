"""The one error that users are meant to see."""


class NowcastError(Exception):
    """A fault that the user can mend. The message is one line that names the cause and the fix."""
