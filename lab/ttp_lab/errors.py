"""What goes wrong with a live fabric, as opposed to with the user's input."""


class LiveError(RuntimeError):
    """A live fabric could not be started, found or kept running. The message says what to do."""


class NoAnswerError(LiveError):
    """A process has not begun to listen, or has ended."""


class SilentError(NoAnswerError):
    """A process is there, but hangs."""


def is_bad_input(error: ValueError) -> bool:
    """Our packages refuse bad input with their own kinds of ValueError. Any other is a bug."""
    return type(error).__module__.startswith("ttp")
