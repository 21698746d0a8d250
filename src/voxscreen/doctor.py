"""Examines an installation from this machine, part by part. It downloads nothing."""

import io
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from voxscreen import demo
from voxscreen.errors import ModelUnavailable, UnfitDevice, VoxscreenError
from voxscreen.migrations import SchemaMismatch
from voxscreen.settings import Settings
from voxscreen.store import inventory, jobs, monitoring
from voxscreen.store.errors import KeyUnavailable
from voxscreen.store.rollout import Rollout
from voxscreen.store.rotation import check_keys_in_use
from voxscreen.store.store import Store, check_key

Verdict = Literal["ok", "warn", "FAIL"]

_MOST_NAMED = 20


@dataclass(frozen=True)
class Finding:
    """`text` says what was found and, unless all is well, what to do."""

    part: str
    verdict: Verdict
    text: str


def examine(settings: Settings) -> Iterator[Finding]:
    os.environ["HF_HUB_OFFLINE"] = "1"
    try:
        store = Store(settings, migrate=False)
    except KeyUnavailable as error:
        yield Finding("key", "FAIL", str(error))
        return
    except SchemaMismatch as error:
        yield Finding("database", "FAIL", str(error))
        return
    except VoxscreenError as error:
        yield Finding(
            "database",
            "FAIL",
            f"{str(error).rstrip('.')}. Check the server, VOXSCREEN_DATABASE_URL and VOXSCREEN_DATA_DIR.",
        )
        return
    yield Finding("database", "ok", f"{store.engine.url.set(query={}).render_as_string()}, up to date")
    for check in (_key, _rows, _storage, _vault, _broker, _workers, _gpu, _models):
        part = check.__name__.removeprefix("_")
        try:
            yield Finding(part, *check(store))
        except VoxscreenError as error:
            yield Finding(part, "FAIL", str(error))


def _key(store: Store) -> tuple[Verdict, str]:
    with store.read() as tx:
        current = check_key(tx).master_key_id
        earlier = sorted(check_keys_in_use(tx) - {current})
    if earlier:
        needed = ", ".join(str(store.keyring.path(key_id)) for key_id in earlier)
        return "warn", f"A rotation has not finished, and some rows need {needed}. Run `voxscreen rotate-master-key`."
    path = store.keyring.path(current)
    if path.stat().st_mode & 0o007:
        return "warn", f"Every user may read {path}. Give it the mode 600."
    return "ok", str(path)


def _rows(store: Store) -> tuple[Verdict, str]:
    with store.snapshot() as tx:
        damaged = list(tx.damaged_rows())
    if not damaged:
        return "ok", "all that is sealed opens"
    return "FAIL", f"Damaged: {_listed(damaged)}. Restore them from a backup, or erase them."


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + (f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else "")


def _vault(store: Store) -> tuple[Verdict, str]:
    with store.snapshot() as tx:
        lost = inventory.unsound(inventory.owned_files(tx), store.blobs, whole=False)
    if lost:  # unless they were erased meanwhile
        with store.snapshot() as tx:
            lost = sorted({file.name for file in inventory.owned_files(tx)} & set(lost))
    if not lost:
        return "ok", "it has every recording, voice and bundle"
    return "FAIL", (
        f"Missing or cut short: {_listed(lost)}. Copy them from a backup's vault. Otherwise erase those screenings "
        "and voices, and add those bundles again."
    )


def _storage(store: Store) -> tuple[Verdict, str]:
    settings = store.settings
    store.check_vault()
    store.blobs.put("doctor", io.BytesIO(b"probe"))
    store.blobs.delete("doctor")
    free = shutil.disk_usage(settings.data_dir).free
    room = f"{free / 2**30:.1f} GiB free in {settings.data_dir}"
    if free < 2 * settings.max_upload_bytes:
        return "warn", f"{room}, and the largest upload needs twice its size while it arrives. Make room."
    return "ok", f"the bucket {settings.s3_bucket} can be written; {room}" if settings.s3_bucket else room


def _broker(store: Store) -> tuple[Verdict, str]:
    from kombu.exceptions import OperationalError

    from voxscreen.broker import celery_app

    if store.settings.broker_url is None:
        return "ok", "none: `voxscreen serve` does the scoring"
    try:
        with celery_app(store.settings.broker_url, store.id).connection() as connection:
            connection.ensure_connection(max_retries=0)
    except OperationalError as error:
        return "FAIL", f"Redis does not answer ({error}). Start it, or correct VOXSCREEN_BROKER_URL."
    return "ok", "Redis answers"


def _workers(store: Store) -> tuple[Verdict, str]:
    with store.read() as tx:
        workers = monitoring.living_workers(tx)
    if problems := [f"On {worker.host}: {worker.problem}" for worker in workers if worker.problem]:
        return "FAIL", " ".join(problems)
    if not workers:
        return "warn", f"None is running. Start `voxscreen {'worker' if store.settings.broker_url else 'serve'}`."
    return "ok", f"{sum(worker.bundle is not None for worker in workers)} of {len(workers)} ready"


def _gpu(store: Store) -> tuple[Verdict, str]:
    import torch

    from voxscreen.models.device import choose_device

    if choose_device(store.settings).type == "cuda":
        return "ok", torch.cuda.get_device_name()
    if shutil.which("nvidia-smi") and store.settings.device == "auto":
        return "warn", "There is an NVIDIA driver, but PyTorch finds no GPU. Check it with nvidia-smi."
    return "ok", "none in use: scoring runs on the CPU"


def _models(store: Store) -> tuple[Verdict, str]:
    with store.read() as tx:
        sources = jobs.at_work(tx, demo.BUNDLE)
        forced = {post.bundle.name for post in Rollout(tx).active if post.forced}
    found = [_bundle(store, source, forced=source.key in forced) for source in sources]
    return max((verdict for verdict, _ in found), key=get_args(Verdict).index), " ".join(text for _, text in found)


def _bundle(store: Store, source: jobs.BundleSource, *, forced: bool) -> tuple[Verdict, str]:
    from voxscreen.models.screener import Screener
    from voxscreen.worker.job import load

    try:
        loaded = load(source, store.blobs, store.settings)
    except UnfitDevice as error:
        return "FAIL", str(error)
    except ModelUnavailable as error:
        return "FAIL", f"Run `voxscreen models pull`. {error}"
    except RuntimeError as error:  # how PyTorch and CTranslate2 report a missing CUDA library or a lack of memory
        return "FAIL", f"The models do not run: {error} Mend that, or set VOXSCREEN_DEVICE=cpu."
    if not isinstance(loaded, Screener):
        return "ok", "Recordings in a language without a bundle are collected."
    bundle = loaded.bundle
    if bundle.demo:
        return "warn", "The demo bundle runs. For real outcomes, use `voxscreen models add BUNDLE --activate`."
    if bundle.forced or forced:
        return "warn", f"The bundle {bundle.id} runs, but was forced: it does not beat chance. Train a better one."
    checked = "and passes its self-check" if bundle.contents.self_check else "but is too old to have a self-check"
    return "ok", f"The bundle {bundle.id} runs, {checked}."
