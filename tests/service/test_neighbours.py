"""What the service assumes of the proxy, the pooler, Redis and S3."""

import io
import os
import ssl
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import httpx
import pytest
from kombu.exceptions import OperationalError
from pydantic import SecretStr

from tests.support.portal import PASSWORD, add_user, screened
from tests.support.servers import Nginx, PgBouncer, Server, certificate, free_ports, program
from tests.support.service import skip_if_missing
from voxscreen.broker import celery_app
from voxscreen.client import Client
from voxscreen.settings import Settings
from voxscreen.store.blobs import open_blobs
from voxscreen.store.errors import Damaged, Unavailable

# In front of S3, as the stores that refuse a trailer. It also hides missing keys, as AWS does without ListBucket.
STRICT_S3 = """server {{
    listen 127.0.0.1:{nginx.port} ssl; ssl_certificate {nginx.certificate}; ssl_certificate_key {nginx.key};
    listen 127.0.0.1:{plain};
    if ($http_x_amz_trailer) {{ return 400; }}
    location / {{ proxy_pass {s3}; proxy_set_header Host $http_host; proxy_intercept_errors on; error_page 404 = @no; }}
    location /refused {{ error_page 404 = @no; return 404; }}
    location @no {{ return 403 "<Error><Code>AccessDenied</Code></Error>"; }}
    location = /role {{ return 200 '{{"AccessKeyId": "test", "SecretAccessKey": "{secret}", "Token": "",
                                    "Expiration": "2999-01-01T00:00:00Z"}}'; }}
}}"""


def test_the_shipped_nginx_passes_large_uploads_and_long_polls_and_keeps_nothing(api, client, pytestconfig):
    def configuration(nginx):
        text = (pytestconfig.rootpath / "deploy" / "nginx.conf").read_text()
        here = {
            "127.0.0.1:8000": f"127.0.0.1:{api.port}",
            "listen 443": f"listen 127.0.0.1:{nginx.port}",
            "/etc/ssl/voxscreen/fullchain.pem": nginx.certificate,
            "/etc/ssl/voxscreen/key.pem": nginx.key,
            "/var/log/nginx/": f"{nginx.folder}/",
        }
        for theirs, ours in here.items():
            text = text.replace(theirs, str(ours))
        return f"proxy_read_timeout 1s;\n{text}"  # in place of its default of 60 s

    data = bytes(3_000_000)
    with skip_if_missing(), Nginx(configuration) as nginx:
        (nginx.folder / "spool").rmdir()  # a body that nginx tried to buffer would fail
        trust = ssl.create_default_context(cafile=nginx.certificate)
        http = httpx.Client(base_url=nginx.url, headers=client.headers, verify=trust, trust_env=False)
        accepted = http.post("/v1/screenings/", params={"wait": 2}, files={"audio": data})
        assert (accepted.status_code, accepted.json()["status"]) == (202, "queued")
        resumable = Client(http, 0, print).upload([("audio", io.BytesIO(data))], {})
        assert http.get(f"/v1/screenings/{resumable['id']}/audio/0").content == data
        assert http.get("/v1/screenings", params={"patient_ref": "secret"}).status_code == 200
        assert [http.get(path).status_code for path in ("/metrics", "/metrics/", "/static")] == [404] * 3
        add_user(api.store)
        assert "Secure" in http.post("/v1/session", json={"name": "anna", "password": PASSWORD}).headers["Set-Cookie"]
        assert 429 in {http.post("/v1/session").status_code for _ in range(30)}
        assert "secret" not in (nginx.folder / "voxscreen.log").read_text()


def test_the_service_works_through_transaction_pooling(postgres, start_api):
    with skip_if_missing(), PgBouncer(postgres) as pooler:
        api = start_api(database_url=postgres.new_database().replace(f":{postgres.port}/", f":{pooler.port}/"))
        client = api.client()
        address = screened(api, client)
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(lambda _: client.get(address).status_code, range(80))) == {200}


class RedisWithTls(Server):
    def start(self):
        self.certificate, key = certificate(self.folder)
        options = ("--tls-cert-file", self.certificate, "--tls-key-file", key, "--tls-auth-clients", "no")
        self.process = self.launch(
            program("redis-server"), "--bind", "127.0.0.1", "--port", 0, "--tls-port", self.port, *options
        )
        self.wait_for_port()


def test_redis_must_show_a_trusted_certificate_for_its_own_name():
    def connect(host, query=""):
        with celery_app(SecretStr(f"rediss://{host}:{redis.port}/0{query}"), uuid4()).connection() as connection:
            return connection.ensure_connection(max_retries=0).connected

    with skip_if_missing(), RedisWithTls() as redis:
        trusting = f"?ssl_ca_certs={redis.certificate}"
        assert connect("localhost", trusting)
        for arguments in (("localhost",), ("127.0.0.1", trusting)):
            with pytest.raises(OperationalError, match="certificate verify failed"):
                connect(*arguments)


def test_s3_over_https_with_a_role_that_may_not_list(s3, monkeypatch, tmp_path):
    name = s3.new_bucket()["s3_bucket"]
    (port,) = free_ports(1)
    parts = {"s3": f"http://127.0.0.1:{s3.port}", "secret": s3.password, "plain": port}
    with skip_if_missing(), Nginx(lambda nginx: STRICT_S3.format(nginx=nginx, **parts)) as nginx:
        for variable in [each for each in os.environ if each.startswith("AWS_")]:
            monkeypatch.delenv(variable)
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"http://127.0.0.1:{port}/role")
        monkeypatch.setenv("AWS_CA_BUNDLE", str(nginx.certificate))
        blobs, refused = (open_blobs(Settings(s3_bucket=each, s3_endpoint_url=nginx.url)) for each in (name, "refused"))
        blobs.put("file", io.BytesIO(b"content"))
        assert blobs.open("file").read(0, 99) == b"content"
        with pytest.raises(Damaged):
            blobs.open("missing")
        with pytest.raises(Unavailable):
            refused.open("file")
