"""Faults around the store that need no models."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta
from time import sleep

import pytest

from tests.support import faults
from tests.support.bundles import clinical_copy
from tests.support.deployment import Deployment
from tests.support.portal import Receiver, screened
from tests.support.rows import bytes_on_disk, enqueue, member, row_of
from tests.support.servers import Postgres, free_ports, program, until
from tests.support.service import skip_if_missing
from voxscreen.bundle import read_bundle
from voxscreen.doctor import examine
from voxscreen.errors import BadInput
from voxscreen.store import bundles, files, postgresql, queue, screenings
from voxscreen.store.errors import Unavailable
from voxscreen.store.tables import Screening
from voxscreen.turns import read_turns
from voxscreen.worker.sweeper import LeaseWatch, sweep

SWEEP = """
import time
from voxscreen.settings import Settings
from voxscreen.store.store import Store
from voxscreen.worker.sweeper import recover_jobs, sweep
store = Store(Settings())
sweep(store), recover_jobs(store), print(time.time())
"""


@pytest.fixture(scope="module")
def own_postgres():
    with skip_if_missing(), Postgres() as server:
        yield server


def test_an_erasure_during_a_long_read_holds_up_nobody_and_its_key_goes_when_the_read_ends(store, monkeypatch):
    monkeypatch.setattr("voxscreen.store.store.BUSY_TIMEOUT_S", 3600)
    screening, actor = enqueue(store), member(store)
    key = row_of(store, screening).sealed_key
    with closing(sqlite3.connect(store.settings.data_dir / "voxscreen.db", isolation_level=None)) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM screenings;")
        store.remove(lambda tx: screenings.erase(tx, actor, screening))
        with ThreadPoolExecutor() as pool:
            pool.submit(files.purge, store).result(timeout=20)
        enqueue(store)
        assert key in bytes_on_disk(store.settings.data_dir)
    sweep(store)
    assert key not in bytes_on_disk(store.settings.data_dir)


@pytest.mark.parametrize("database", ["postgresql"])
def test_a_process_whose_clock_is_a_month_ahead_deletes_nothing_and_fails_no_job(api, client, location, tmp_path):
    done, running = screened(api, client), client.submit(b"audio")
    with api.store.write() as tx:
        queue.claim(tx, 300)
    with skip_if_missing():
        command = [program("faketime"), "-f", "+31d", sys.executable, "-c", SWEEP]
    ran = subprocess.run(command, env=Deployment(tmp_path, **location).environment(), capture_output=True, check=True)
    assert float(ran.stdout) > tmp_path.stat().st_mtime + timedelta(days=30).total_seconds()
    assert (client.get(done).json()["audio_files"], client.get(running).json()["status"]) == (1, "running")


@pytest.mark.parametrize("fault", [faults.stopped, faults.frozen])
def test_an_outage_longer_than_the_lease_costs_a_job_nothing(open_store, own_postgres, fault, monkeypatch):
    monkeypatch.setattr(postgresql, "_PATIENCE_S", 1)
    store = open_store(database_url=f"{own_postgres.new_database()}?connect_timeout=2", lease_s=1)
    screening, watch = enqueue(store), LeaseWatch(store)
    with store.write() as tx:
        held = queue.claim(tx, 1)
    watch.look()
    with fault(own_postgres):
        with pytest.raises(Unavailable):
            watch.look()
        sleep(1)
    watch.look()
    with store.write() as tx:
        assert queue.renew(tx, held, 1, stage=None, fraction=0)
    until(lambda: watch.look() or row_of(store, screening).failures == 1)


def test_a_frozen_database_fails_the_readiness_probe(start_api, own_postgres):
    client = start_api(database_url=own_postgres.new_database()).client()
    with faults.frozen(own_postgres):
        assert "storage" in client.get("/readyz", timeout=15).json()["detail"]


def test_on_a_full_disk_erasure_and_retention_make_room_and_a_refused_upload_leaves_nothing(tmp_path):
    with Deployment(tmp_path, lease_s=1, broker_url=f"redis://127.0.0.1:{free_ports(1)[0]}") as deployment:
        client = deployment.client()
        erased, expired, _ = (enqueue(deployment.store, audio=bytes(200_000)) for _ in range(3))
        with deployment.store.write() as tx:
            row = tx.get(Screening, expired)
            row.status, row.created_at = "failed", tx.now() - timedelta(days=30, seconds=-8)
        inside = faults.start_on_a_small_disk(deployment)
        assert client.upload(bytes(int(shutil.disk_usage(inside).free * 0.7))).status_code == 503
        assert len(list(inside.glob("vault/screenings-*"))) <= 3
        until(lambda: faults.fill(inside) or not (inside / "vault" / f"screenings-{expired}").exists(), 30)
        sleep(0.5)
        faults.fill(inside)
        assert client.upload(bytes(50_000)).status_code == 503
        assert client.delete(f"/v1/screenings/{erased}").status_code == 204
        assert len(list(inside.glob("vault/screenings-*"))) == 1


@pytest.mark.parametrize("line", ["\n", ",\n", "a\n", "0,1,a\n", ",", " \r", "WEBVTT\n\n"])
def test_no_turns_file_within_the_limit_takes_much_memory(line):
    data = line.encode() * (2**18 // len(line))
    tracemalloc.start()
    with suppress(BadInput):
        read_turns(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * 2**20


def test_many_hanging_webhooks_do_not_delay_another_clinics(start_api, receiver):
    with Receiver() as hanging:
        hanging.status = None
        api = start_api(webhook_origins=f"{receiver.origin},{hanging.origin}", webhook_timeout_s=300)
        for number, (server, count) in enumerate([(hanging, 10)] * 11 + [(receiver, 1)]):
            client = api.client(f"clinic {number}")
            for _ in range(count):
                client.post("/v1/webhooks", json={"url": f"{server.origin}/hook"}).raise_for_status()
            if server is receiver:
                until(lambda: hanging.received.qsize() >= 100)
            screened(api, client)
        assert b"screening.done" in receiver.received.get(timeout=30)[2]


def test_doctor_finds_what_the_vault_lacks_and_adding_a_bundle_again_mends_it(store, tmp_path, monkeypatch):
    def finding():
        return next(each for each in examine(store.settings) if each.part == "vault")

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # doctor sets it for the whole process
    vault, (lost, cut, sound) = (
        store.settings.data_dir / "vault",
        (enqueue(store, audio=bytes(2**19)) for _ in range(3)),
    )
    bundles.add(store, bundle := read_bundle(clinical_copy(tmp_path / "bundle")))
    assert finding().verdict == "ok"
    for path in (vault / f"screenings-{lost}", *vault.glob("bundles-*")):
        path.unlink()
    os.truncate(vault / f"screenings-{cut}", 300_000)
    assert [str(each) in finding().text for each in (lost, cut, "bundles-", sound)] == [True, True, True, False]
    bundles.add(store, bundle)
    assert (finding().verdict, "bundles-" in finding().text) == ("FAIL", False)
