"""Short digests by which a bundle knows the data that it learnt from, without holding any of it."""

import hashlib
import re

LENGTH = 12
_PSEUDONYM = re.compile(r"p[0-9a-f]{14}")


def pseudonym(digest: bytes) -> str:
    """A patient's id in an export."""
    return f"p{digest[-7:].hex()}"


def speaker_marks(speaker: str) -> set[str]:
    """Only a pseudonym gets a mark. That of any other id could be found by trying them all."""
    return {hashlib.sha256(speaker.encode()).hexdigest()[:LENGTH]} if _PSEUDONYM.fullmatch(speaker) else set()
