import subprocess
import sys

from tests.support.service import both_databases


@both_databases
def test_schemathesis_finds_no_server_error_and_no_answer_that_the_document_does_not_allow(api, client, tmp_path):
    client.submit(b"audio", patient_ref="p")
    api.finish()
    api.stopping.set()  # so that generated `wait` values hold nothing up
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{api.url}/openapi.json", "--checks", checks]
    command += ["--header", f"Authorization: Bearer {client.key}", "--exclude-path", "/readyz"]
    command += ["--phases", "coverage,fuzzing", "--max-examples", "20", "--seed", "0", "--no-color"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_a_client_generator_gets_plain_names_and_the_upload_form(client):
    document = client.get("/openapi.json").json()
    upload = document["paths"]["/v1/screenings"]["post"]
    form = upload["requestBody"]["content"]["multipart/form-data"]["schema"]
    assert (upload["operationId"], upload["security"]) == ("create_screening", [{"key": []}])
    assert form["properties"]["audio"]["items"] == {"type": "string", "format": "binary"}
    assert set(upload["responses"]) == {"202", "4XX", "503"}
