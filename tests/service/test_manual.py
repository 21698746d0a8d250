"""The manual's pages say what the service does."""

import os
import re
import subprocess
from pathlib import Path

from scripts import settings_page
from tests.support.servers import program
from tests.support.service import both_databases, skip_if_missing

DOCS = settings_page.PAGE.parent


def test_the_settings_page_is_up_to_date():
    assert settings_page.PAGE.read_text() == settings_page.page(), "run scripts/settings_page.py"


def test_the_api_page_lists_every_call(api):
    page = re.sub(r"\{\w+\}", "{}", (DOCS / "api.md").read_text())
    for path, operations in api.app.openapi()["paths"].items():
        for method in operations if path.startswith("/v1/") else ():
            assert re.search(f"`{method.upper()} {re.escape(re.sub(r'{[a-z_]+}', '{}', path))}[`?]", page), (
                method,
                path,
            )


@both_databases
def test_the_documented_backup_of_a_running_service_restores(database, location, start_api, tmp_path, request):
    section = (DOCS / "operating.md").read_text().partition("## Backup and restore")[2]
    scripts = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    back_up, restore = scripts[:2] if database == "sqlite" else scripts[2:4]
    with skip_if_missing():
        path = f"{Path(program(back_up.split()[0])).parent}:{os.environ['PATH']}"

    def run(script, settings):
        variables = {f"VOXSCREEN_{name.upper()}": str(value) for name, value in settings.items()}
        subprocess.run(["sh", "-ec", script], env=variables | {"PATH": path, "BACKUP": tmp_path / "backup"}, check=True)

    api = start_api()
    client = api.client()
    done, waiting = client.submit(b"first", patient_ref="p"), client.submit(b"second")
    api.finish()
    before = client.get(done).json()
    (tmp_path / "backup").mkdir()
    run(back_up, location)
    client.delete(done).raise_for_status()

    elsewhere = {"data_dir": tmp_path / "restored"}
    if database == "postgresql":
        elsewhere["database_url"] = request.getfixturevalue("postgres").new_database()
    run(restore, elsewhere)
    restored = start_api(**elsewhere)
    restored.store.check_vault()
    client.base_url = restored.url
    assert client.get(done).json() == before
    assert client.get(f"{done}/audio/0").content == b"first"
    restored.finish()
    assert client.get(waiting).json()["status"] == "done"
