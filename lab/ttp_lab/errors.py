"""What goes wrong with a live fabric, as opposed to with the user's input."""


class LiveError(RuntimeError):
    """A live fabric could not be started, found or kept running. The message says what to do."""
