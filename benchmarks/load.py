"""Measures the service under load, on loopback.

python -m benchmarks.load [history] [uploads] [long-polls] [latency] [memory]
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median, quantiles

import httpx

from tests.support.deployment import Client, Deployment, scoring_process_of
from tests.support.servers import Postgres, Redis, program, until
from tests.support.service import RESULT
from tests.support.speech import speak, wav
from voxscreen.store.crypto import Key
from voxscreen.store.screenings import Answer, Submission
from voxscreen.store.tables import Clinic, Screening, new_id
from voxscreen.store.vault import Layout

MB = 10**6


@contextmanager
def deployed(postgres: Postgres | None, redis: Redis | None) -> Iterator[Deployment]:
    """A running api. With Redis it has no worker yet."""
    servers = {"database_url": postgres and postgres.new_database(), "broker_url": redis and redis.url}
    settings = {name: url for name, url in servers.items() if url}
    with tempfile.TemporaryDirectory() as folder, Deployment(Path(folder), min_speech_s=4, **settings) as deployment:
        deployment.start_api()
        yield deployment


def timed_ms(call: Callable[..., httpx.Response], *arguments) -> float:
    started = time.perf_counter()
    call(*arguments).raise_for_status()
    return (time.perf_counter() - started) * 1000


def spread(times_ms: list[float]) -> str:
    return f"median {median(times_ms):.1f} ms, 95th percentile {quantiles(times_ms, n=20)[-1]:.1f} ms"


def seed(deployment: Deployment, client: Client, size: int) -> str:
    """Store `size` finished screenings, five for each patient, and return the id of the middle one."""
    submission = Submission(layout=Layout(), fingerprint="").model_dump_json().encode()
    answer = Answer(result=RESULT).model_dump_json().encode()
    with deployment.store.write() as tx:
        clinic = tx.get_one(Clinic, client.actor.clinic_id)
        clinic_key, master, key = tx.key_of(clinic), tx.keyring.get(clinic.master_key_id), Key.generate()
        alike = {"clinic_id": clinic.id, "master_key_id": master.id, "status": "done", "finished_at": tx.now()}
        alike |= {"submission": key.seal(submission, "submission"), "answer": key.seal(answer, "answer")}
        rows = [
            alike
            | {
                "id": screening_id,
                "sealed_key": master.seal(key.secret, Screening(id=screening_id).file_name),
                "patient_digest": clinic_key.digest(f"patient {number // 5}"),
                "outcome": "negative" if number % 10 else "positive",
            }
            for number, screening_id in enumerate(new_id() for _ in range(size))
        ]
        tx.execute(Screening.__table__.insert(), rows)
    return rows[size // 2]["id"]


def history(postgres: Postgres, redis: Redis) -> None:
    """Status and list calls with 1,000 and with 100,000 screenings in one clinic, taken in turns."""
    calls = {
        "status": "/{}",
        "list": "",
        "list, middle page": "?cursor={}",
        "list by outcome": "?outcome=positive",
        "list by status": "?status=needs_input",
        "list by patient": "?patient_ref=7",
        "list by time": "?until=2020-01-01T00:00:00Z",
    }
    for name, server in (("SQLite", None), ("PostgreSQL", postgres)):
        with deployed(server, redis) as small, deployed(server, redis) as large:
            clients = (small.client(), large.client())
            middles = (seed(small, clients[0], 1000), seed(large, clients[1], 100_000))
            for call, path in calls.items():
                pairs = [
                    [timed_ms(c.get, "/v1/screenings" + path.format(m)) for c, m in zip(clients, middles, strict=True)]
                    for _ in range(60)
                ]
                few, many = map(median, zip(*pairs, strict=True))
                print(f"{name}, {call}: {few:.1f} ms with 1,000, {many:.1f} ms with 100,000: {many / few:.2f}x")


def uploads(postgres: Postgres, redis: Redis) -> None:
    """The api's memory, and status calls, during 50 uploads of 100 MB at once."""
    with deployed(postgres, redis) as deployment:
        client = deployment.client()
        address = client.submit(b"audio")
        (file := deployment.folder / "large").write_bytes(os.urandom(100 * MB))
        command = [program("curl"), "-sSf", "--noproxy", "*", "-o", os.devnull, "-F", f"audio=@{file}"]
        command += ["-H", f"Authorization: Bearer {client.key}", f"{deployment.url}/v1/screenings"]
        idle, started = deployment.api.memory_info().rss, time.monotonic()
        senders = [subprocess.Popen(command) for _ in range(50)]
        times_ms, sizes = [], []
        while any(sender.poll() is None for sender in senders):
            times_ms.append(timed_ms(client.get, address))
            sizes.append(deployment.api.memory_info().rss)
            time.sleep(0.05)
        assert not any(sender.returncode for sender in senders)
        seconds, growth = time.monotonic() - started, max(sizes) - idle
        print(f"50 uploads of 100 MB: {seconds:.0f} s; the api grew by {growth / MB:.0f} MB")
        print(f"Status calls meanwhile: {spread(times_ms)}, slowest {max(times_ms):.0f} ms")


def long_polls(postgres: Postgres, redis: Redis) -> None:
    """Status calls and uploads without and with 500 long-polls, each on a screening of its own."""
    with deployed(postgres, redis) as deployment, ExitStack() as connections:
        client = deployment.client()
        addresses = [client.submit(b"audio") for _ in range(500)]

        def measure(label: str) -> None:
            print(f"{label}: status {spread([timed_ms(client.get, addresses[0]) for _ in range(500)])}")
            print(f"{label}: upload {spread([timed_ms(client.upload, b'audio') for _ in range(100)])}")

        measure("No long-polls")
        for address in addresses:
            request = f"GET {address}?wait=120 HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {client.key}\r\n\r\n"
            connection = connections.enter_context(socket.create_connection(("127.0.0.1", deployment.port)))
            connection.sendall(request.encode())
        until(lambda: "voxscreen_long_polls 500.0" in client.get("/metrics").text)
        measure("500 long-polls")


def latency(postgres: Postgres, redis: Redis) -> None:
    """From the start of an upload to its result, less the stages' time, on an idle service; and the api's start."""
    clip = wav(speak(9))
    for name, servers in (("Embedded", (None, None)), ("Celery", (postgres, redis))):
        with deployed(*servers) as deployment:
            deployment.api.terminate()
            deployment.api.wait()
            started = time.monotonic()
            deployment.start_api()
            print(f"{name}: the api answers {time.monotonic() - started:.2f} s after it is started")
            if servers[1]:
                deployment.start_worker()
            deployment.wait_ready()
            client, beyond_ms = deployment.client(), []
            for _ in range(30):
                started = time.perf_counter()
                screening = client.screen(clip, patient_speech="all")
                total_s = time.perf_counter() - started
                time.sleep(0.2)
                stages = deployment.logged("Scored", screening["id"])[0]["seconds"]
                beyond_ms.append((total_s - sum(stages.values())) * 1000)
            print(f"{name}: beyond the compute, {spread(beyond_ms)}")


def memory(postgres: Postgres, redis: Redis) -> None:
    """A worker and its scoring process over 500 jobs of several lengths."""
    clips = [wav(speak(9 + n, voice=n % 3, seed=n)) for n in range(5)]
    with deployed(postgres, redis) as deployment:
        worker = deployment.start_worker()
        deployment.wait_ready()
        client, scorer = deployment.client(), scoring_process_of(worker)
        for number in range(1, 501):
            assert client.screen(clips[number % 5], patient_speech="all")["outcome"] == "demo_only"
            if number == 10 or number % 100 == 0:
                sizes = (f"{process.memory_info().rss / MB:.0f} MB" for process in (worker, scorer))
                print("After {} jobs: worker {}, scoring process {}".format(number, *sizes), flush=True)


if __name__ == "__main__":
    parts = {part.__name__.replace("_", "-"): part for part in (history, uploads, long_polls, latency, memory)}
    with Postgres() as postgres, Redis() as redis:
        for chosen in sys.argv[1:] or parts:
            parts[chosen](postgres, redis)
