"""An api and Celery workers that share only PostgreSQL, Redis and S3. A short form of each fault is here."""

import base64
import json
import shutil

import pytest

from tests.support import faults
from tests.support.bundles import clinical_copy
from tests.support.deployment import Deployment
from tests.support.servers import Postgres, Redis, until
from tests.support.service import skip_if_missing
from voxscreen.bundle import read_bundle


@pytest.fixture(scope="module")
def own_postgres():
    with skip_if_missing(), Postgres() as server:
        yield server


@pytest.fixture(scope="module")
def own_redis():
    with skip_if_missing(), Redis() as server:
        yield server


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, own_postgres, own_redis, s3):
    servers = {"database_url": own_postgres.new_database(), "broker_url": own_redis.url, **s3.new_bucket()}
    timing = {"lease_s": 4, "job_timeout_s": 12, "drain_s": 1}
    with Deployment(tmp_path_factory.mktemp("cluster"), **servers, **timing) as deployment:
        deployment.start_api()
        assert deployment.probe("/readyz") == 503
        deployment.start_worker(data_dir=deployment.folder / "first disk")
        deployment.wait_ready()
        yield deployment


@pytest.fixture(scope="module")
def client(cluster):
    return cluster.client()


@pytest.fixture(scope="module")
def expected(client, sample):
    """The logit of a quiet run."""
    return client.screen(sample)["result"]["mean_logit"]


def logit(client, address):
    return client.settled(address)["result"]["mean_logit"]


@pytest.mark.parametrize("fault", [faults.stopped, faults.frozen, faults.flushed])
def test_screenings_go_on_without_redis(client, sample, expected, own_redis, fault):
    with fault(own_redis):
        assert logit(client, client.submit(sample)) == expected


def test_once_redis_is_back_celery_runs_the_jobs_again_woken_by_empty_messages(cluster, client, own_redis):
    with own_redis.client().monitor() as monitor:
        client.screen(b"unreadable, so quick", patient_ref="private")
        push = next(event["command"] for event in monitor.listen() if event["command"].startswith("LPUSH"))
    message = json.loads(push[push.index("{") :])
    assert json.loads(base64.b64decode(message["body"]))[:2] == [[], {}]
    # Now and then the worker's own look at the database comes first.
    until(lambda: cluster.logged("Attempt started", client.screen(b"unreadable")["id"])[0]["thread"] == "celery", 60)
    assert cluster.run("worker", "--check").returncode == 0


def test_a_job_outlives_a_crash_of_postgresql_and_of_the_api(cluster, client, sample, expected, own_postgres):
    address = client.submit(sample)
    _, scorer = faults.hang(cluster, address)
    with faults.stopped(own_postgres):
        scorer.resume()
        assert client.upload(sample).status_code == cluster.probe("/readyz") == 503
        until(lambda: cluster.logged("Cannot record the attempt yet"))
    faults.kill(cluster, cluster.api)
    assert logit(client, address) == expected
    assert len(until(lambda: cluster.logged("Scored", address))) == 1


def test_an_api_that_cannot_write_accepts_nothing(cluster, client, sample):
    with faults.unable_to_write(cluster.api):
        assert client.upload(sample).status_code == 503


def test_a_screening_erased_during_scoring_stays_erased(cluster, client, sample, expected, s3):
    address = client.submit(sample)
    _, scorer = faults.hang(cluster, address)
    assert client.delete(address).status_code == 204
    scorer.resume()
    assert logit(client, client.submit(sample)) == expected
    assert client.get(address).status_code == 404
    assert scorer.is_running()
    objects = s3.client().list_objects_v2(Bucket=cluster.settings["s3_bucket"], Prefix="screenings-")["Contents"]
    listed = client.get("/v1/screenings").json()["items"]
    kept = (item for item in listed if item["status"] != "failed")  # another test takes a failed one's recording away
    files = {item["Key"] for item in objects}
    assert {f"screenings-{item['id']}" for item in kept} <= files <= {f"screenings-{item['id']}" for item in listed}


def test_an_erased_job_that_is_deep_in_one_step_gives_up_its_worker(cluster, client, sample):
    address = client.submit(sample)
    _, scorer = faults.hang(cluster, address)
    client.delete(address).raise_for_status()
    until(lambda: cluster.logged("Attempt given up", address))
    assert not scorer.is_running()


def test_a_recording_lost_from_the_vault_fails_with_its_reason(cluster, client, sample, s3):
    _, scorer = faults.hang(cluster, client.submit(sample))
    lost = client.upload(sample).json()["id"]
    s3.client().delete_object(Bucket=cluster.settings["s3_bucket"], Key=f"screenings-{lost}")
    scorer.resume()
    screening = client.settled(f"/v1/screenings/{lost}")
    assert (screening["status"], screening["result"]) == ("failed", None)
    assert "The vault has no file" in screening["error"]


def test_a_job_that_kills_its_worker_or_hangs_fails_after_three_attempts(cluster, client, sample, expected):
    address = client.submit(sample)
    faults.kill(cluster, faults.hang(cluster, address, attempt=1)[0])
    faults.hang(cluster, address, attempt=2)[1].kill()
    faults.hang(cluster, address, attempt=3)
    assert client.settled(address)["error"] == "All 3 attempts failed. Scoring made no progress for 12 s."
    assert len(cluster.logged("Lease expired", address)) == 1
    assert "exit code -9" in cluster.logged("Attempt failed", address)[0]["reason"]
    client.post(f"{address}/retry").raise_for_status()
    assert logit(client, address) == expected


def test_workers_with_separate_disks_share_the_queue_and_a_new_bundle(cluster, client, sample, expected, tmp_path):
    folder = clinical_copy(tmp_path / "bundle", beats_chance=False)
    bundle_id = read_bundle(folder).id
    assert cluster.run("models", "add", folder).returncode == 0
    shutil.rmtree(folder)
    before = client.submit(sample)
    _, scorer = faults.hang(cluster, before)
    assert cluster.run("models", "activate", bundle_id, "--force").returncode == 0
    scorer.resume()
    cluster.start_worker(data_dir=tmp_path / "second disk")
    assert client.settled(before)["outcome"] == "demo_only"
    until(lambda: sum(record["bundle"] == bundle_id for record in cluster.logged("Models loaded")) == 2)

    addresses = [client.submit(sample) for _ in range(2)]
    for result in (client.settled(address)["result"] for address in addresses):
        assert (result["model"]["id"], result["mean_logit"]) == (bundle_id, expected)
        assert "forced_model" in [warning["code"] for warning in result["warnings"]]
    assert len({cluster.logged("Attempt started", address)[0]["pid"] for address in addresses}) == 2

    handed_back = client.submit(sample)
    worker, _ = faults.hang(cluster, handed_back)
    worker.terminate()
    assert worker.wait(60) == 0
    assert logit(client, handed_back) == expected
    assert cluster.logged("Attempt given up", handed_back)
