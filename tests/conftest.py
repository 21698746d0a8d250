"""What every test shares: repeatable inputs, GPU marks, and the rule that nothing skips in CI."""

import os
import random
import sys

import pytest
from hypothesis import settings

pytest_plugins = ["tests.support.service"]

settings.register_profile("voxscreen", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("voxscreen")


def pytest_addoption(parser):
    parser.addoption("--shuffle", type=int, metavar="SEED", help="Run the files, and their tests, in a random order.")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if (seed := config.getoption("shuffle")) is not None:
        items.sort(key=lambda item: [random.Random(f"{seed} {key}").random() for key in (item.path.name, item.nodeid)])


def pytest_runtest_setup(item):
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """.ci/run installs every program, so a skip there hides a fault. It cannot supply a GPU or licensed voices."""
    report = yield
    excused = item.get_closest_marker("gpu") or "shared" in item.fixturenames
    if report.skipped and os.environ.get("VOXSCREEN_TESTS_MUST_RUN") and not excused:
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def shared(pytestconfig):
    """Test recordings that may not be redistributed, kept beside the checkout."""
    folder = pytestconfig.rootpath.parent / "shared"
    if not (folder / "voices").is_dir():
        pytest.skip("needs the licensed test voices in ../shared")
    return folder


@pytest.fixture(scope="session")
def screener():
    from voxscreen import demo
    from voxscreen.bundle import read_bundle
    from voxscreen.models.screener import Screener
    from voxscreen.settings import ScoringSettings

    return Screener(read_bundle(demo.BUNDLE), ScoringSettings())
