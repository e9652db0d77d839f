"""The errors that the command line shows without a traceback."""


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy; the command line prints it alone."""


class Stopped(Exception):
    """Work that ended early with nothing lost. The command line exits with `status`."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status
