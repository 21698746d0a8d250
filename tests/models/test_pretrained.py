"""Downloads from a hub that the test serves itself."""

import hashlib
import http.server
import json
import os
import subprocess
import sys
import threading

import pytest
import transformers

COMMIT = "a" * 40
LOAD = """
import transformers
from voxscreen.models.pretrained import fetch
from voxscreen.spec import Pretrained
print(folder := fetch(Pretrained(name="clinic/model")))
assert not transformers.AutoModel.from_pretrained(folder, output_loading_info=True)[1]["missing_keys"]
"""


@pytest.fixture
def hub(tmp_path):
    config = transformers.BertConfig(vocab_size=9, hidden_size=24, num_hidden_layers=1, intermediate_size=8)
    transformers.BertModel(config).save_pretrained(tmp_path / "model", max_shard_size="30KB")
    files = {path.name: path.read_bytes() for path in (tmp_path / "model").iterdir()}

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = self.path.partition("?")[0]
            tree = [{"type": "file", "path": name, "size": len(data), "oid": COMMIT} for name, data in files.items()]
            about = {"id": "clinic/model", "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
            body = files.get(path.rpartition("/")[2]) or json.dumps(tree if "/tree/" in path else about).encode()
            self.send_response(200)
            headers = {"Content-Length": len(body), "ETag": hashlib.sha1(body).hexdigest(), "X-Repo-Commit": COMMIT}
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_sharded_checkpoint_is_downloaded_whole_and_again_if_a_shard_is_missing(hub, tmp_path):
    environment = os.environ | {"HF_ENDPOINT": hub, "HF_HUB_CACHE": str(tmp_path / "cache")}
    twice = f"{LOAD}\nsorted(folder.glob('*-of-*'))[1].unlink()\n{LOAD}"
    done = subprocess.run([sys.executable, "-c", twice], env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert len(list((tmp_path / "cache").glob("*/snapshots/*/*-of-*"))) > 1
