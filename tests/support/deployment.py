"""The service as an operator runs it: real `voxscreen` processes, set up through the environment."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import httpx
import psutil

from tests.support.servers import free_ports, until
from voxscreen.settings import Settings
from voxscreen.store import accounts
from voxscreen.store.audit import Actor
from voxscreen.store.store import Store

VOXSCREEN = (sys.executable, "-m", "voxscreen")


class Client(httpx.Client):
    """Calls the API with a new key of `clinic`."""

    def __init__(self, store: Store, url: str, clinic: str = "clinic", role: str = "admin") -> None:
        with store.write() as tx:
            self.key = accounts.create_key(tx, Actor("test"), accounts.ensure_clinic(tx, clinic), role=role)
            self.actor = accounts.holder_of(tx, self.key)
        super().__init__(base_url=url, headers={"Authorization": f"Bearer {self.key}"}, timeout=150, trust_env=False)

    def upload(self, *audio: bytes, headers=None, **fields: str | bytes) -> httpx.Response:
        """Bytes are sent as files, and strings as text."""
        parts = [*(("audio", data) for data in audio), *fields.items()]
        files = [(name, ("file" if isinstance(value, bytes) else None, value)) for name, value in parts]
        return self.post("/v1/screenings", files=files, headers=headers)

    def submit(self, *audio: bytes, **fields: str | bytes) -> str:
        """Upload, and return the screening's address."""
        response = self.upload(*audio, **fields)
        assert response.status_code == 202, response.text
        return response.headers["Location"]

    def settled(self, address: str) -> dict:
        return self.get(address, params={"wait": 120}).raise_for_status().json()

    def screen(self, *audio: bytes, **fields: str | bytes) -> dict:
        return self.settled(self.submit(*audio, **fields))


class Deployment:
    """An api and, if the settings name a broker, its workers. Leaving the `with` block kills them."""

    def __init__(self, folder: Path, **settings) -> None:
        self.folder = folder
        self.settings = {"data_dir": folder / "data", "key_dir": folder / "keys"} | settings
        (self.port,) = free_ports(1)
        self.url = f"http://127.0.0.1:{self.port}"
        self.api: psutil.Popen | None = None
        self.workers: list[psutil.Popen] = []
        (folder / "tmp").mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, *_) -> None:
        for process in filter(None, (self.api, *self.workers)):
            with suppress(psutil.NoSuchProcess):
                for member in (*process.children(recursive=True), process):
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
                process.wait()

    @cached_property
    def store(self) -> Store:
        return Store(Settings(**self.settings))

    def environment(self, **settings) -> dict[str, str]:
        ours = {f"VOXSCREEN_{name.upper()}": str(value) for name, value in (self.settings | settings).items()}
        return os.environ | ours | {"TMPDIR": str(self.folder / "tmp")}

    def run(self, *arguments, **settings) -> subprocess.CompletedProcess:
        """Run a command to its end."""
        command = [*VOXSCREEN, *map(str, arguments)]
        return subprocess.run(command, env=self.environment(**settings), capture_output=True, text=True, timeout=300)

    def start_api(self, wrapper=()) -> None:
        """`wrapper` is a command to run it under."""
        self.api = self._launch([*wrapper, *VOXSCREEN, "serve", "--port", str(self.port)], {})
        until(lambda: self.api.poll() is not None or self.probe("/healthz") == 200)
        assert self.api.poll() is None, self.log_text()

    def start_worker(self, **settings) -> psutil.Popen:
        self.workers.append(self._launch([*VOXSCREEN, "worker"], settings))
        return self.workers[-1]

    def wait_ready(self) -> None:
        until(lambda: self.probe("/readyz") == 200, timeout_s=300)

    def probe(self, path: str) -> int | None:
        with suppress(httpx.TransportError):
            return self._prober.get(path).status_code

    def client(self, clinic: str = "clinic", role: str = "admin") -> Client:
        return Client(self.store, self.url, clinic, role)

    def log_text(self) -> str:
        return (self.folder / "log").read_text()

    def logged(self, message: str, address: str = "") -> list[dict]:
        """The log's records with this message, about the screening at `address` if one is given."""
        wanted = (f'"message": "{message}"', address.rpartition("/")[2])
        lines = self.log_text().split("\n")[:-1]
        return [json.loads(line) for line in lines if all(text in line for text in wanted)]

    @cached_property
    def _prober(self) -> httpx.Client:
        return httpx.Client(base_url=self.url, trust_env=False)

    def _launch(self, command, settings) -> psutil.Popen:
        with (self.folder / "log").open("ab") as log:
            return psutil.Popen(command, env=self.environment(**settings), stdout=log, stderr=log)


def scoring_process_of(worker: psutil.Process) -> psutil.Process | None:
    """The child that holds the models. The other one is multiprocessing's resource tracker."""
    for child in worker.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "--multiprocessing-fork" in child.cmdline():
                return child
    return None
