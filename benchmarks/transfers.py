"""Times all that moves recordings, at a usual size and at ten times it, with SQLite, on loopback. Needs ffmpeg.

python -m benchmarks.transfers
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tusclient.client import TusClient

from tests.support.portal import result, screened
from tests.support.service import Api, running_api
from voxscreen import demo
from voxscreen.settings import Settings
from voxscreen.store.store import Store

MINUTES = 15  # of one recording
STORED, VISITS, AUDIO_BYTES = 20, 4, 5 * 10**6
# A child's own peak: the kernel's account of a child starts from its parent's.
COMMAND = """
import atexit, runpy
atexit.register(lambda: print(open("/proc/self/status").read()))
runpy.run_module("voxscreen", run_name="__main__")
"""


def peak_mb(status: str) -> int:
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) // 1024


@contextmanager
def timing(work: str) -> Iterator[None]:
    """The memory is that of this process, which holds the api and its client."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    started = time.perf_counter()
    yield
    print(f"  {work:<20}{time.perf_counter() - started:7.2f} s{peak_mb(Path('/proc/self/status').read_text()):6} MB")


def time_command(work: str, folder: Path, data: str, *arguments: object) -> None:
    places = {"VOXSCREEN_DATA_DIR": str(folder / data), "VOXSCREEN_KEY_DIR": str(folder / "keys")}
    started = time.perf_counter()
    command = [sys.executable, "-c", COMMAND, *work.split(), *map(str, arguments)]
    printed = subprocess.run(command, env=os.environ | places, check=True, stdout=subprocess.PIPE, text=True).stdout
    print(f"  {work:<20}{time.perf_counter() - started:7.2f} s{peak_mb(printed):6} MB")


def measure(api: Api, folder: Path, scale: int) -> None:
    client = api.client()
    client.timeout = 120
    for number in range(STORED * scale):
        reference = "p" if number < VISITS * scale else str(number)
        screened(api, client, result(), os.urandom(AUDIO_BYTES), patient_ref=reference)
    time_command("patients export", folder, "data", "p", "--out", folder / "patient")
    time_command("backup", folder, "data", folder / "backup")
    time_command("restore", folder, "restored", folder / "backup")

    path, seconds = folder / "long.wav", 60 * MINUTES * scale
    source = ["-stream_loop", "-1", "-i", demo.SAMPLE]
    subprocess.run(["ffmpeg", "-v", "error", *source, "-t", str(seconds), "-ar", "16000", path], check=True)
    tus = TusClient(f"{api.url}/v1/uploads", headers={"Authorization": client.headers["Authorization"]})
    with timing("resumable upload"):
        (uploader := tus.uploader(str(path), chunk_size=8 * 2**20)).upload()
        address = client.upload(upload=uploader.url).raise_for_status().headers["Location"]
    api.finish(result())
    for work, share in (("first playback", 0), ("a later seek", 0.9)):
        start = int(share * path.stat().st_size)
        with timing(work):
            client.get(f"{address}/audio", headers={"Range": f"bytes={start}-{start + 10**6}"}).raise_for_status()


def main() -> None:
    for scale in (1, 10):
        print(f"{scale} x:")
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            with running_api(Store(Settings(data_dir=folder / "data", key_dir=folder / "keys"))) as api:
                measure(api, folder, scale)


if __name__ == "__main__":
    main()
