"""Decodes a recording for listening, as scoring does and so on the same clock. A child process does the decoding."""

import multiprocessing
import struct
from collections.abc import Iterator
from multiprocessing.connection import Connection

from voxscreen.errors import VoxscreenError
from voxscreen.result import Unscorable
from voxscreen.settings import Settings
from voxscreen.spec import SAMPLE_RATE
from voxscreen.store.blobs import open_blobs
from voxscreen.store.errors import Conflict
from voxscreen.store.vault import VaultFile

_TIMEOUT_S = 300
_BLOCK = 2**19


def as_wav(settings: Settings, recording: VaultFile) -> Iterator[bytes]:
    """All its files, joined. Raises `Conflict` if one cannot be decoded."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_send, args=(theirs, settings, recording), name="playback", daemon=True)
    process.start()
    theirs.close()
    try:
        while (message := _receive(ours)) is not None:
            if isinstance(message, VoxscreenError):
                raise message
            yield message
    finally:
        process.kill()
        process.join()
        ours.close()


def _receive(pipe: Connection) -> bytes | VoxscreenError | None:
    try:
        return pipe.recv() if pipe.poll(_TIMEOUT_S) else _unplayable("Decoding it took too long.")
    except EOFError:
        return _unplayable("Its decoder stopped.")


def _unplayable(cause: str) -> Conflict:
    return Conflict(f"The recording cannot be played. Its files can still be fetched one by one. {cause}")


def _send(pipe: Connection, settings: Settings, recording: VaultFile) -> None:
    import numpy as np

    from voxscreen.models.audio.decode import decode

    try:
        with recording.open(open_blobs(settings)) as reader:
            samples = decode(map(reader.part, recording.layout.named("audio")), max_s=settings.max_audio_s).samples
    except VoxscreenError as error:
        return pipe.send(_unplayable(str(error)) if isinstance(error, Unscorable) else error)
    blocks = [samples[at : at + _BLOCK] for at in range(0, len(samples), _BLOCK)]
    peak = max((float(np.abs(block.astype(np.float32)).max()) for block in blocks), default=0)
    size, one_channel_of_16_bits = 2 * len(samples), (1, 1, SAMPLE_RATE, 2 * SAMPLE_RATE, 2, 16)
    header = (b"RIFF", 36 + size, b"WAVEfmt ", 16, *one_channel_of_16_bits, b"data", size)
    pipe.send(struct.pack("<4sI8sIHHIIHH4sI", *header))
    for block in blocks:
        pipe.send((block.astype(np.float32) * (32767 / max(peak, 1))).astype("<i2").tobytes())
    return pipe.send(None)
