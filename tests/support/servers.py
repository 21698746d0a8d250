"""Throwaway PostgreSQL, Redis and S3 servers on loopback, for tests and benchmarks."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import boto3
import psycopg
import redis
from botocore.config import Config


class MissingProgram(Exception):
    pass


def program(name: str) -> str:
    """Debian keeps PostgreSQL's programs off the PATH."""
    if found := shutil.which(name) or max(map(str, Path("/usr/lib/postgresql").glob(f"*/bin/{name}")), default=None):
        return found
    raise MissingProgram(f"needs the program {name}")


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def until(condition, timeout_s: float = 120, ignoring=()):
    """Return the first true value of `condition`."""
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        with suppress(*ignoring):
            if value := condition():
                return value
        time.sleep(0.05)
    raise TimeoutError(f"{condition.__qualname__} was not met in {timeout_s} s")


class Server:
    """A process with a folder and a port of its own, both kept over a restart."""

    user = None

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="voxscreen-test-"))
        (self.port,) = free_ports(1)
        self.password = secrets.token_hex(8)
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def launch(self, *command, **environment: str) -> subprocess.Popen:
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(
                list(map(str, command)),
                cwd=self.folder,
                env=os.environ | environment,
                user=self.user,
                stdout=log,
                stderr=log,
            )

    def stop(self, how: signal.Signals = signal.SIGKILL) -> None:
        if self.process:
            self.process.send_signal(how)
            self.process.wait()


class Postgres(Server):
    user = "nobody" if os.getuid() == 0 else None  # it refuses to run as root

    def start(self) -> None:
        if not (self.folder / "data").exists():
            if self.user:
                shutil.chown(self.folder, self.user)
            options = ("--username=test", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
            assert self.launch(program("initdb"), "data", *options).wait() == 0, (self.folder / "log").read_text()
        self.process = self.launch(program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", "")
        until(lambda: psycopg.connect(self.url("postgres")), ignoring=[psycopg.OperationalError]).close()

    def stop(self, how: signal.Signals = signal.SIGQUIT) -> None:
        """SIGQUIT is its immediate shutdown: as in a crash, the next start must recover from the log."""
        super().stop(how)

    def url(self, database: str) -> str:
        return f"postgresql://test@127.0.0.1:{self.port}/{database}"

    def new_database(self) -> str:
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class Redis(Server):
    def start(self) -> None:
        options = ("--bind", "127.0.0.1", "--port", self.port, "--save", "", "--requirepass", self.password)
        self.process = self.launch(program("redis-server"), *options)
        until(self.client().ping, ignoring=[redis.ConnectionError])

    @property
    def url(self) -> str:
        return f"redis://:{self.password}@127.0.0.1:{self.port}/0"

    def client(self) -> redis.Redis:
        return redis.Redis.from_url(self.url)


class SoundServer(Server):
    """PulseAudio with an output that goes nowhere. Without an output, Firefox neither plays nor analyses sound."""

    def start(self) -> None:
        modules = ("module-null-sink", f"module-native-protocol-unix auth-anonymous=1 socket={self.folder}/socket")
        options = ("-n", "--exit-idle-time=-1", "--use-pid-file=no", *(f"--load={module}" for module in modules))
        self.process = self.launch(
            program("pulseaudio"), *options, HOME=str(self.folder), XDG_RUNTIME_DIR=str(self.folder)
        )
        until((self.folder / "socket").exists)


class S3(Server):
    """SeaweedFS."""

    def start(self) -> None:
        ports = iter(free_ports(7))
        options = [f"-s3.port={self.port}", f"-s3.port.grpc={next(ports)}"]
        options += [
            f"-{part}.{kind}={next(ports)}" for part in ("master", "volume", "filer") for kind in ("port", "port.grpc")
        ]
        self.process = self.launch(
            program("weed"),
            "server",
            "-s3",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-volume.max=200",
            "-master.volumeSizeLimitMB=64",
            "-master.telemetry=false",
            "-s3.port.iceberg=0",
            "-s3.localSocket=s3.sock",
            "-filer.localSocket=filer.sock",
            *options,
            AWS_ACCESS_KEY_ID="test",
            AWS_SECRET_ACCESS_KEY=self.password,
        )
        until(self.client().list_buckets, ignoring=[Exception])

    def client(self):
        return boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            aws_access_key_id="test",
            aws_secret_access_key=self.password,
            region_name="us-east-1",
            config=Config(retries={"max_attempts": 0}),
        )

    def new_bucket(self) -> dict[str, str]:
        """Return the settings that name it."""
        name = f"test-{secrets.token_hex(4)}"
        self.client().create_bucket(Bucket=name)
        return {
            "s3_bucket": name,
            "s3_endpoint_url": f"http://127.0.0.1:{self.port}",
            "s3_access_key": "test",
            "s3_secret_key": self.password,
        }
