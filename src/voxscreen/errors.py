"""Errors whose message is written for the user. The command line prints them without a traceback."""


class VoxscreenError(Exception):
    """Says what is wrong and what to do about it. With a `cause`, the pages can say it from the `values`."""

    def __init__(self, message: str, cause: str | None = None, **values: str | float) -> None:
        super().__init__(message)
        self.cause = cause
        self.values = values


class BadInput(VoxscreenError):
    """A file or an option from the user cannot be used as it is."""


class BadBundle(VoxscreenError):
    """A bundle is incomplete, damaged or from a later release."""


class ModelUnavailable(VoxscreenError):
    """A pretrained model is not on this machine and cannot be downloaded."""


class UnfitDevice(ModelUnavailable):
    """The GPU cannot run the models with the libraries that are installed."""
