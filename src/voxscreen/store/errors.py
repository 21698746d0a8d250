"""What the store refuses, and how it fails."""

from voxscreen.errors import VoxscreenError


class NotFound(VoxscreenError):
    """It does not exist, or it is another clinic's."""


class Conflict(VoxscreenError):
    """It is not in a state that allows this."""


class QueueFull(VoxscreenError):
    """The clinic has as much waiting as it may."""


class TooLarge(VoxscreenError):
    """It is over a limit of size."""


class Unavailable(VoxscreenError):
    """The database or the vault cannot be used now. The same call may work later."""


class DiskFull(Unavailable):
    """SQLite cannot write."""


class KeyUnavailable(Unavailable):
    """A master key is missing or wrong."""


class Damaged(VoxscreenError):
    """Something stored is missing, or is not what was written."""
