"""Finds pretrained models: on this machine if they are here, so that a prepared machine needs no network."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import hf_hub_download, list_repo_files, snapshot_download, try_to_load_from_cache

from voxscreen.errors import ModelUnavailable
from voxscreen.spec import Pretrained

_CONFIG_SUFFIXES = (".json", ".txt", ".model")
_INDEX = ".index.json"  # lists the files of a checkpoint that is split into shards
_WEIGHTS = [name + index for name in ("model.safetensors", "pytorch_model.bin") for index in ("", _INDEX)]
"""In order of preference."""


def fetch(model: Pretrained) -> Path:
    """Return the folder that holds `model`, downloading it first if it is not here."""
    if Path(model.name).is_dir():
        return Path(model.name)
    if model.name.startswith((".", "/")):
        raise ModelUnavailable(f"The model's folder {model.name} does not exist on this machine.")
    with _downloading(model):
        return _cached(model) or _download(model)


def fetch_file(model: Pretrained, name: str) -> Path:
    """Return one file of a model on the hub, downloading it first if it is not here."""
    with _downloading(model):
        cached = try_to_load_from_cache(model.name, name, revision=model.revision)
        return Path(cached if isinstance(cached, str) else hf_hub_download(model.name, name, revision=model.revision))


def pin(model: Pretrained) -> Pretrained:
    """Return `model` with the commit that it has now, or with its absolute path if it is a folder."""
    if Path(model.name).is_dir():
        return Pretrained(name=str(Path(model.name).resolve()))
    return Pretrained(name=model.name, revision=fetch(model).name)


@contextmanager
def _downloading(model: Pretrained) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub client raises its HTTP library's errors as well as its own
        raise ModelUnavailable(
            f"The model {model.name} is not on this machine and could not be downloaded ({type(error).__name__}). "
            "Check its name and the connection to huggingface.co, or copy a Hugging Face cache that has it to HF_HOME."
        ) from error


def _cached(model: Pretrained) -> Path | None:
    for weights in _WEIGHTS:
        path = try_to_load_from_cache(model.name, weights, revision=model.revision)
        if isinstance(path, str) and all(Path(path).with_name(name).is_file() for name in _shards(Path(path))):
            return Path(path).parent
    return None


def _download(model: Pretrained) -> Path:
    names = [name for name in list_repo_files(model.name, revision=model.revision) if "/" not in name]
    weights = next(name for name in _WEIGHTS if name in names)
    # The weights come last, so that their presence means that the download is complete.
    small = [name for name in names if name.endswith(_CONFIG_SUFFIXES) and not name.endswith(_INDEX)]
    snapshot_download(model.name, revision=model.revision, allow_patterns=small)
    folder = Path(snapshot_download(model.name, revision=model.revision, allow_patterns=[weights]))
    if shards := _shards(folder / weights):
        snapshot_download(model.name, revision=model.revision, allow_patterns=shards)
    return folder


def _shards(weights: Path) -> list[str]:
    return sorted(set(json.loads(weights.read_bytes())["weight_map"].values())) if weights.name.endswith(_INDEX) else []
