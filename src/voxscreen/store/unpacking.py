"""Brings a bundle from the vault to a folder on this machine."""

from contextlib import suppress
from pathlib import Path
from shutil import copyfileobj

from filelock import FileLock

from voxscreen.bundle import Bundle, read_bundle
from voxscreen.errors import BadBundle
from voxscreen.settings import Settings
from voxscreen.store.blobs import Blobs, writing_to
from voxscreen.store.jobs import BundleSource


def unpack(source: BundleSource, blobs: Blobs, settings: Settings) -> Bundle:
    """A sound copy that is here already is used as it is."""
    assert source.place is not None
    if isinstance(file := source.place, Path):
        return read_bundle(file)
    folder = settings.data_dir / "unpacked" / file.name
    with writing_to(folder):
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            with suppress(BadBundle):
                return read_bundle(folder)
            with file.open(blobs) as reader:
                for part in file.layout.parts:
                    with (folder / part.name).open("wb") as copy:
                        copyfileobj(reader.part(part), copy)
    return read_bundle(folder)
