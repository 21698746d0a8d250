"""The examples of docs/integration.md, run as they stand."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.portal import screened
from tests.support.servers import program, until
from tests.support.service import skip_if_missing


@pytest.fixture
def api(start_api, receiver):
    return start_api(webhook_origins=receiver.origin)


@pytest.fixture
def example(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "integration.md").read_text()
    return lambda heading, kind: re.search(f"## {heading}\n.*?```{kind}\n(.*?)```", page, re.DOTALL)[1]


@pytest.fixture
def run(api, client, receiver, tmp_path):
    (tmp_path / "interview.m4a").write_bytes(b"audio")
    variables = {"VOXSCREEN_URL": api.url, "VOXSCREEN_API_KEY": client.key, "PORTAL_URL": receiver.origin}
    with skip_if_missing():
        commands = {"python": [sys.executable, "-c"], "js": [program("node"), "--input-type=module", "-e"]}
        commands["sh"] = program("curl") and ["sh", "-ec"]

    def run_(kind, code):
        environment = variables | {"PATH": os.environ["PATH"]}
        return subprocess.check_output([*commands[kind], code], cwd=tmp_path, env=environment, text=True, timeout=100)

    return run_


@pytest.mark.parametrize(
    ("heading", "kind", "printed"),
    [
        ("curl", "sh", '"outcome":"negative".*"decision":"agree".*"status":"final"'),
        ("Python", "python", "^done negative$"),
        ("JavaScript", "js", "^done negative$"),
    ],
)
def test_an_example_uploads_and_waits_for_the_result(api, example, run, heading, kind, printed):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, kind, example(heading, kind))
        until(lambda: len(api.app.state.parts.waiters) or (running.done() and running.result()))
        assert api.finish().submission.patient_ref == "4711"
    assert re.search(printed, running.result())


def test_the_webhook_examples_register_and_verify(api, client, receiver, example, run):
    secret = json.loads(run("sh", example("Webhooks", "sh")))["secret"]
    address = screened(api, client)
    _, headers, body = receiver.received.get(timeout=20)
    names = {}
    exec(example("Webhooks", "python"), names)
    assert names["changed_screening"](secret, body, headers) == address[-36:]
    assert json.loads(body).keys() == json.loads(example("Webhooks", "json")).keys()
