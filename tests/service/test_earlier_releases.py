import json
import shutil

import pytest

from scripts.make_fixture import SETTINGS
from tests.support.deployment import Deployment
from tests.support.releases import FIXTURES, RELEASES
from voxscreen.store.cohort import count_labelled


def holds(answer, earlier):
    """A later release may add fields, but not change one."""
    if isinstance(earlier, dict):
        return all(holds(answer[name], value) for name, value in earlier.items())
    if isinstance(earlier, list):
        return len(answer) == len(earlier) and all(map(holds, answer, earlier))
    return answer == earlier


@pytest.mark.parametrize("release", RELEASES)
def test_the_database_vault_and_bundle_of_a_release_still_work(release, tmp_path):
    shutil.copytree(FIXTURES / release, tmp_path, dirs_exist_ok=True)
    earlier = json.loads((tmp_path / "answers.json").read_text())
    done = earlier["answers"][earlier["done"]]
    with Deployment(tmp_path, **SETTINGS, lease_s=6) as deployment:
        deployment.start_api()
        client = deployment.client("unused")
        client.headers["Authorization"] = f"Bearer {earlier['key']}"
        for path, answer in earlier["answers"].items():
            assert holds(client.get(path).json(), answer), path
        found = client.get("/v1/screenings", params={"patient_ref": done["patient_ref"]}).json()["items"]
        assert [item["id"] for item in found] == [done["id"]]
        (alike,) = client.post("/v1/patients/search", json={"patient_ref": " ".join(done["patient_ref"])}).json()
        assert alike["latest"] == done["id"]
        by_model = client.get("/v1/screenings", params={"model": done["result"]["model"]["id"]}).json()["items"]
        assert done["id"] in [item["id"] for item in by_model]
        if done["followup"]["confirmation"]:
            with deployment.store.read() as tx:
                assert count_labelled(tx, done["result"]["model"]["id"], None) == 1
        recording = client.get(f"{earlier['done']}/audio/0").content
        for resumed in (client.settled(earlier["interrupted"]), client.screen(recording, clinician="Room 1")):
            assert resumed["result"]["model"] == done["result"]["model"]
            assert resumed["result"]["segments"]
        assert client.post("/v1/session", json=earlier["sign_in"]).is_success
