import re

import pytest
from typer.testing import CliRunner

from tests.support.deployment import Deployment
from voxscreen.cli import app
from voxscreen.errors import BadInput
from voxscreen.store import sessions
from voxscreen.store.errors import Conflict


def test_an_account_is_created_disabled_and_reset(store, location, tmp_path):
    def run(*arguments):
        environment = Deployment(tmp_path, **location).environment()
        return CliRunner().invoke(app, ["users", *arguments], env=environment, catch_exceptions=False).stdout.strip()

    password = run("create", "Anna.D'Amico@example.org", "--clinic", "North", "--role", "reader")
    name = "anna.d'amico@example.org"
    token = sessions.sign_in(store, name, password)
    assert sessions.holder_of(store, token).role == "reader"
    with pytest.raises(Conflict):
        run("create", name, "--clinic", "South")
    with pytest.raises(BadInput):
        run("create", "two words", "--clinic", "North")

    run("disable", name)
    assert re.search(f"{name} +North +reader .* disabled", run("list"))
    assert sessions.holder_of(store, token) is None
    with pytest.raises(sessions.WrongPassword):
        sessions.sign_in(store, name, password)
    assert sessions.sign_in(store, name, run("reset", name))
