"""Throwaway PostgreSQL, Redis and S3 servers on loopback, for tests and benchmarks."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import boto3
import psycopg
import redis
from botocore.config import Config


class MissingProgram(Exception):
    pass


def program(name: str) -> str:
    """Debian keeps PostgreSQL's programs, and for most users nginx, off the PATH."""
    if found := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or max(
        map(str, Path("/usr/lib/postgresql").glob(f"*/bin/{name}")), default=None
    ):
        return found
    raise MissingProgram(f"needs the program {name}")


def node_with(package: str) -> list[str]:
    if not Path(os.environ.get("NODE_PATH", ""), package, "package.json").exists():
        raise MissingProgram(f"needs the npm package {package} in NODE_PATH")
    return [program("node")]


def certificate(folder: Path) -> tuple[Path, Path]:
    """One that signs itself, for `localhost` alone; and its key."""
    paths = folder / "certificate.pem", folder / "key.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -addext"
    command = [
        program("openssl"),
        *options.split(),
        "subjectAltName=DNS:localhost",
        "-out",
        paths[0],
        "-keyout",
        paths[1],
    ]
    subprocess.run(command, check=True, capture_output=True)
    return paths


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

    def wait_for_port(self) -> None:
        def is_open() -> bool:
            assert self.process.poll() is None, (self.folder / "log").read_text()
            with socket.create_connection(("127.0.0.1", self.port)):
                return True

        until(is_open, ignoring=[ConnectionError])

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


class PgBouncer(Server):
    """Transaction pooling, with two sessions that all clients take turns in."""

    user = Postgres.user

    def __init__(self, postgres: Postgres) -> None:
        super().__init__()
        self.postgres = postgres

    def start(self) -> None:
        if self.user:
            shutil.chown(self.folder, self.user)
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.postgres.port} user=test\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        self.process = self.launch(program("pgbouncer"), "pgbouncer.ini")
        self.wait_for_port()


class Nginx(Server):
    """`configuration` goes in the `http` block."""

    def __init__(self, configuration: Callable[["Nginx"], str]) -> None:
        super().__init__()
        self.configuration = configuration
        self.url = f"https://localhost:{self.port}"

    def start(self) -> None:
        self.certificate, self.key = certificate(self.folder)
        places = "".join(f"{kind}_temp_path spool;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (self.folder / "nginx.conf").write_text(
            f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {places}\n"
            f"{self.configuration(self)}\n}}"
        )
        self.process = self.launch(program("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr")
        self.wait_for_port()


class NodeServer(Server):
    """A script beside this file. It gets its port and `options` as JSON."""

    def __init__(self, script: str, package: str, **options) -> None:
        self.command = [*node_with(package), Path(__file__).with_name(script)]
        super().__init__()
        self.options, self.url = options, f"http://127.0.0.1:{self.port}"

    def start(self) -> None:
        self.process = self.launch(*self.command, json.dumps({"port": self.port, **self.options}))
        self.wait_for_port()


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
