"""The tus protocol, a call at a time."""

import base64

TUS = {"Tus-Resumable": "1.0.0"}
BYTES = TUS | {"Content-Type": "application/offset+octet-stream"}


def create(client, length=None, **metadata):
    size = {"Upload-Defer-Length": "1"} if length is None else {"Upload-Length": str(length)}
    pairs = ",".join(f"{key} {base64.b64encode(value.encode()).decode()}" for key, value in metadata.items())
    return client.post("/v1/uploads", headers=TUS | size | {"Upload-Metadata": pairs})


def begin(client, length=None, **metadata):
    return create(client, length, **metadata).raise_for_status().headers["Location"]


def patch(client, address, offset, data, length=None):
    declared = {} if length is None else {"Upload-Length": str(length)}
    return client.patch(address, content=data, headers=BYTES | declared | {"Upload-Offset": str(offset)})


def offset_of(client, address):
    return int(client.head(address, headers=TUS).raise_for_status().headers["Upload-Offset"])


def finished(client, data, **metadata):
    patch(client, address := begin(client, len(data), **metadata), 0, data).raise_for_status()
    return address
