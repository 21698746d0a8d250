"""Puts uploads through faults on loopback, with a shadow bundle at work. None may be lost, doubled or changed.

python -m benchmarks.faults [--embedded] [--uploads 500] [--faults 55]
"""

import random
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, suppress
from datetime import datetime
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Annotated

import httpx
import psutil
import typer
from sqlalchemy import select

from tests.support import faults
from tests.support.deployment import Client, Deployment
from tests.support.portal import add_model
from tests.support.rows import recordings_in_vault
from tests.support.servers import Postgres, Redis, until
from tests.support.speech import speak, wav
from voxscreen.store import monitoring, scores, shadows
from voxscreen.store.tables import Score, Screening

OUTAGE_S = 4
# The lease is the default one, so that the time to restart a dead worker's job is too.
SETTINGS = {"min_speech_s": 4, "job_timeout_s": 20, "orphan_s": 20}


class Run:
    """The uploads so far, and the faults that strike a job in mid-run."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.busy = deployment.client("busy")
        self.struck = deployment.client("struck")  # a clinic of its own, so that its jobs skip the other's backlog
        self.clips = [wav(speak(9, voice=n % 3, seed=n)) for n in range(4)]
        self.accepted: dict[str, tuple[Client, int]] = {}
        self.erased: set[str] = set()
        self.poisoned: set[str] = set()
        self.orphaned_at: dict[str, float] = {}
        self.resent = 0
        self._numbers = count()
        self.expected = [self.busy.settled(self.upload(self.busy))["result"] for _ in self.clips]
        assert len({result["mean_logit"] for result in self.expected} - {None}) == len(self.clips)

    def upload(self, client: Client) -> str:
        """Send the next clip until it is answered 202, as a careful portal would."""
        number = next(self._numbers)
        clip, headers = number % len(self.clips), {"Idempotency-Key": str(number)}
        for _ in range(600):
            with suppress(httpx.TransportError):
                response = client.upload(self.clips[clip], headers=headers, patient_speech="all")
                if response.status_code == 202:
                    self.accepted[response.headers["Location"]] = (client, clip)
                    return response.headers["Location"]
                assert response.status_code == 503, response.text
            self.resent += 1
            time.sleep(0.5)
        raise TimeoutError("an upload was never accepted")

    def hang(self) -> tuple[str, psutil.Popen, psutil.Process]:
        address = self.upload(self.struck)
        return address, *faults.hang(self.deployment, address)

    def kill_worker(self) -> None:
        address, worker, _ = self.hang()
        self.orphaned_at[address] = time.time()
        faults.kill(self.deployment, worker)
        until(lambda: self.deployment.logged("Attempt started", address)[1:])

    def poison(self) -> None:
        address, _, scorer = self.hang()
        self.poisoned.add(address)
        scorer.kill()
        for attempt in (2, 3):
            faults.hang(self.deployment, address, attempt)[1].kill()

    def erase(self) -> None:
        address, _, scorer = self.hang()
        self.struck.delete(address).raise_for_status()
        self.erased.add(address)
        scorer.resume()


def outage(fault: AbstractContextManager) -> None:
    with fault:
        time.sleep(OUTAGE_S)


def catalogue(run: Run, postgres: Postgres | None, redis: Redis | None) -> dict[str, Callable[[], object]]:
    deployment = run.deployment
    kinds = {
        "kill -9 of a worker": run.kill_worker,
        "kill -9 of a scoring process": lambda: run.hang()[2].kill(),
        "a job that hangs": run.hang,
        "a job that kills its process each time": run.poison,
        "a delete during scoring": run.erase,
        "no room to write": lambda: outage(faults.unable_to_write(deployment.api)),
    }
    if postgres and redis:
        kinds |= {
            "kill -9 of the api": lambda: faults.kill(deployment, deployment.api),
            "Redis stopped": lambda: outage(faults.stopped(redis)),
            "Redis frozen": lambda: outage(faults.frozen(redis)),
            "Redis flushed": lambda: outage(faults.flushed(redis)),
            "PostgreSQL crashed": lambda: outage(faults.stopped(postgres)),
        }
    return kinds


def strike(run: Run, kinds: dict[str, Callable[[], object]], uploads: int, fault_count: int) -> None:
    """Start a burst of uploads with each fault, so that it meets some on their way in and some in the queue."""
    rng = random.Random(0)
    order = list(islice(chain.from_iterable(rng.sample(list(kinds), len(kinds)) for _ in count()), fault_count))
    with ThreadPoolExecutor(4) as pool:
        for number, kind in enumerate(order, start=1):
            due = uploads * number // fault_count - len(run.accepted)
            burst = [pool.submit(lambda: (time.sleep(rng.random() / 4), run.upload(run.busy))) for _ in range(due)]
            time.sleep(0.15)
            kinds[kind]()
            for upload in burst:
                upload.result()
            print(f"{number:3} {kind}; {len(run.accepted)} accepted", flush=True)
    print(dict(Counter(order)))


def verify(run: Run) -> None:
    deployment, store = run.deployment, run.deployment.store
    ends: Counter[str] = Counter()
    for address, (client, clip) in run.accepted.items():
        if address in run.erased:
            assert client.get(address).status_code == 404, address
            ends["erased"] += 1
            continue
        until(partial(has_ended, client, address), timeout_s=900)
        screening = client.settled(address)
        if address in run.poisoned:
            assert screening["error"].startswith("All 3 attempts failed. The scoring process died"), screening
        else:
            assert screening["result"] == run.expected[clip], screening
        ends[screening["status"]] += 1

    kept = {address.rpartition("/")[2] for address in run.accepted.keys() - run.erased}
    until(lambda: recordings_in_vault(store) == kept)
    with store.read() as tx:
        assert set(map(str, tx.scalars(select(Screening.id)))) == kept, "an upload made no screening, or two"
        endings = monitoring.totals(tx, "outcomes")
    assert Counter(endings) == Counter(demo_only=ends["done"], failed=ends["failed"]), "a screening ended twice"
    restarts_s = [
        datetime.fromisoformat(deployment.logged("Attempt started", address)[1]["time"]).timestamp() - killed_at
        for address, killed_at in run.orphaned_at.items()
    ]
    print(f"{len(run.accepted)} accepted, {run.resent} sends repeated: {dict(ends)}. No orphaned file.")
    print(f"A dead worker's job restarted after at most {max(restarts_s, default=0):.0f} s.")


def verify_shadow(run: Run, bundle_id: str) -> None:
    """It has the demo bundle's weights, so it must give each screening the same score, once."""

    def scored() -> dict[str, float | None] | None:
        with run.deployment.store.read() as tx:
            rows = tx.scalars(select(Score).where(Score.bundle == bundle_id))
            found = {f"/v1/screenings/{row.screening_id}": scores.finding_of(tx, row).mean_logit for row in rows}
            return None if shadows.backlog(tx)[0] else found

    ended = run.accepted.keys() - run.erased - run.poisoned
    assert until(scored, timeout_s=900) == {
        address: run.expected[run.accepted[address][1]]["mean_logit"] for address in ended
    }
    print(f"The shadow bundle scored {len(ended)}, each once.")


def has_ended(client: Client, address: str) -> bool:
    return client.settled(address)["status"] in ("done", "failed")


def main(embedded: bool = False, uploads: int = 500, fault_count: Annotated[int, typer.Option("--faults")] = 55):
    started = time.monotonic()
    with ExitStack() as stack:
        postgres, redis = (None, None) if embedded else map(stack.enter_context, (Postgres(), Redis()))
        servers = {} if embedded else {"database_url": postgres.new_database(), "broker_url": redis.url}
        folder = Path(tempfile.mkdtemp(prefix="voxscreen-faults-"))
        print(f"The logs are in {folder}, which stays if the run fails.")
        deployment = stack.enter_context(Deployment(folder, **servers, **SETTINGS))
        shadow = add_model(deployment.store, folder / "shadow")
        deployment.run("models", "shadow", shadow).check_returncode()
        deployment.start_api()
        if not embedded:
            deployment.start_worker()
        deployment.wait_ready()
        run = Run(deployment)
        strike(run, catalogue(run, postgres, redis), uploads, fault_count)
        verify(run)
        verify_shadow(run, shadow)
    shutil.rmtree(folder)
    print(f"Passed in {(time.monotonic() - started) / 60:.0f} minutes.")


if __name__ == "__main__":
    typer.run(main)
