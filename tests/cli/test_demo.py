import re
import signal
import subprocess
from itertools import takewhile

import httpx

from tests.support.deployment import VOXSCREEN


def test_the_printed_sign_in_works_and_the_pages_offer_the_sample(sample):
    with subprocess.Popen([*VOXSCREEN, "demo", "--port", "0"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            lines = "".join(takewhile(lambda line: not line.startswith("Ctrl-C"), demo.stdout))
            printed = dict(re.findall(r"^(\w+): +(\S+)$", lines, re.MULTILINE))
            browser = httpx.Client(base_url=printed["Address"], trust_env=False, timeout=60)
            browser.post("/v1/session", json={"name": printed["Name"], "password": printed["Password"]})
            assert "Use the sample recording" in browser.get("/new").text
            assert browser.get("/sample").content == sample
        finally:
            demo.send_signal(signal.SIGINT)
