"""Envelope encryption. Each record has a key of its own, which is stored sealed under a master key."""

import hmac
import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag

from voxscreen.store.blobs import Folder
from voxscreen.store.errors import Damaged, KeyUnavailable, Unavailable

_FORMAT = b"\x01"


@dataclass(frozen=True)
class Key:
    """A 256-bit key for Cobblestone (C2SP chunked encryption: HKDF-SHA-512 and AES-256-GCM)."""

    secret: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> Self:
        return cls(Cobblestone256Encryptor.generate_key())

    @property
    def id(self) -> str:
        """Names the key without revealing it."""
        return self.digest("id").hex()[:16]

    def seal(self, plain: bytes | bytearray, context: str) -> bytes:
        """Encrypt and authenticate. The result opens only with the same `context`."""
        encryptor = Cobblestone256Encryptor(self.secret, context.encode())
        return b"".join((_FORMAT, encryptor.update(plain), encryptor.finalize()))

    def open(self, sealed: bytes, context: str) -> bytes:
        decryptor = Cobblestone256Decryptor(self.secret, context.encode())
        try:
            if not sealed.startswith(_FORMAT):
                raise InvalidTag
            return decryptor.update(sealed[1:]) + decryptor.finalize()
        except InvalidTag:
            raise Damaged("Stored data was changed or cut short. Restore it from a backup.") from None

    def digest(self, text: str) -> bytes:
        """A keyed hash, by which a row is found without storing `text`."""
        return hmac.digest(self.secret, text.encode(), "sha256")


class Keyring:
    """The master keys: a folder of files named by key id, which several installations can share."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._keys: dict[str, Key] = {}

    def path(self, key_id: str) -> Path:
        return self._folder / f"{key_id}.key"

    def create(self) -> Key:
        key = Key.generate()
        try:
            Folder(self._folder).put(self.path(key.id).name, io.BytesIO(f"{key.secret.hex()}\n".encode()))
        except Unavailable as error:
            raise KeyUnavailable(f"{error} Set VOXSCREEN_KEY_DIR to a folder that may hold the master key.") from error
        return key

    def get(self, key_id: str) -> Key:
        if key_id not in self._keys:
            self._keys[key_id] = self._read(key_id)
        return self._keys[key_id]

    def _read(self, key_id: str) -> Key:
        path = self.path(key_id)
        advice = "Put this installation's key there, or set VOXSCREEN_KEY_DIR to the folder that holds it."
        try:
            key = Key(bytes.fromhex(path.read_text()))
        except OSError as error:
            raise KeyUnavailable(f"The master key {path} is missing ({error.strerror}). {advice}") from error
        except ValueError:
            key = None
        if key is None or key.id != key_id:
            raise KeyUnavailable(f"{path} holds the wrong master key. {advice}")
        return key
