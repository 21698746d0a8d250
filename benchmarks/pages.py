"""Times the pages and the export at a usual size and at ten times it, with SQLite, on loopback.

python -m benchmarks.pages
"""

import os
import tempfile
import time
from pathlib import Path
from statistics import median
from uuid import UUID

from sqlalchemy import select, update

from benchmarks.load import seed, timed_ms
from tests.support.portal import activate_model, result, screened, signed_in
from tests.support.service import Api, running_api
from voxscreen.settings import Settings
from voxscreen.store import scores
from voxscreen.store.export import export
from voxscreen.store.exportable import Wanted
from voxscreen.store.store import Store
from voxscreen.store.tables import Screening
from voxscreen.workings import Workings

STORED = 1000  # screenings, each with a confirmed diagnosis
SEGMENTS = 30  # a quarter of an hour
VISITS = 4  # of one patient
EXPORTED, AUDIO_BYTES = 20, 5 * 10**6
CALLS = 7


def measure(api: Api, folder: Path, scale: int) -> dict[str, float]:
    """Milliseconds for each page, as the median of its calls, and for one export."""
    client, model = api.client(), activate_model(api.store, folder / "bundle")
    first: UUID = seed(api, client, STORED * scale)
    client.put(f"/v1/screenings/{first}/confirmation", json={"diagnosis": "depression"}).raise_for_status()
    with api.store.write() as tx:  # the seeded rows share a key, so one sealed value fits all
        confirmed = {"followup": tx.get_one(Screening, first).followup, "labelled": True}
        tx.execute(update(Screening).values(reviewed=Screening.outcome == "negative", **confirmed))
        seeded = result(model=model)
        for row in tx.scalars(select(Screening)):
            scores.add_shown(tx, row, seeded, Workings(marks=[]))
    answer, audio = result(model=model, logits=[1] * SEGMENTS * scale), os.urandom(AUDIO_BYTES)
    page = [screened(api, client, answer, patient_ref="p") for _ in range(VISITS * scale)][-1].removeprefix("/v1")
    for number in range(EXPORTED * scale):
        address = screened(api, client, result(logits=[1] * SEGMENTS), audio, patient_ref=str(number))
        client.put(f"{address}/confirmation", json={"diagnosis": "depression"}).raise_for_status()
        client.put(f"{address}/consent").raise_for_status()

    browser = signed_in(api)
    browser.timeout = client.timeout = 60
    paths = {"worklist": "/", "result": page, "history": f"{page}/history", "model": "/models/active"}
    paths |= {"corpus": "/corpus"}
    times = {name: median(timed_ms(browser.get, path) for _ in range(CALLS)) for name, path in paths.items()}
    for name in ("validation", "weeks"):
        times[name] = median(timed_ms(client.get, f"/v1/models/{model}/{name}") for _ in range(CALLS))
    started = time.perf_counter()
    summary = export(api.store, client.actor, folder / "corpus", Wanted())
    assert summary.screenings == EXPORTED * scale
    return times | {"export": (time.perf_counter() - started) * 1000}


def main() -> None:
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            with running_api(Store(Settings(data_dir=folder / "data", key_dir=folder / "keys"))) as api:
                times = measure(api, folder, scale)
        print(f"{scale:2} x:", ", ".join(f"{name} {ms:.0f} ms" for name, ms in times.items()))


if __name__ == "__main__":
    main()
