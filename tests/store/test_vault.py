import io
import tempfile
import tracemalloc
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxscreen.store.blobs import Folder
from voxscreen.store.crypto import Key
from voxscreen.store.errors import Damaged, Unavailable
from voxscreen.store.vault import BLOCK, Spool, VaultFile

SIZES = st.sampled_from([0, 1, 1000, BLOCK - 1, BLOCK, BLOCK + 1, 2 * BLOCK + 7])


def pattern(size, seed=0):
    return (bytes((seed + n * n) % 256 for n in range(251)) * (size // 251 + 1))[:size]


def keep(blobs, folder, *parts):
    with Spool(folder) as spool:
        for data in parts:
            spool.begin("audio")
            spool.write(data)
        blobs.put("file", spool.finish())
    return VaultFile("file", spool.key, spool.layout)


@given(st.lists(SIZES, min_size=1, max_size=3), st.lists(st.tuples(SIZES, st.sampled_from([0, 1, 2]), SIZES)))
def test_a_part_reads_and_seeks_like_the_file_that_went_in(sizes, moves):
    parts = [pattern(size, seed) for seed, size in enumerate(sizes)]
    with tempfile.TemporaryDirectory() as name:
        blobs = Folder(Path(name))
        stored = keep(blobs, Path(name), *parts)
        with stored.open(blobs) as reader:
            for data, part in zip(parts, stored.layout.parts, strict=True):
                ours, plain = reader.part(part), io.BytesIO(data)
                assert ours.read() == plain.read()
                for offset, whence, size in moves:
                    offset = -min(offset, len(data)) if whence == io.SEEK_END else offset
                    assert ours.seek(offset, whence) == plain.seek(offset, whence)
                    assert ours.read(size) == plain.read(size)


@pytest.mark.parametrize(
    "harm",
    [
        lambda data: data[:5000] + bytes([data[5000] ^ 1]) + data[5001:],
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: data[len(Key.generate().seal(bytes(BLOCK), "")) :],
    ],
    ids=["one bit", "cut short", "emptied", "first block dropped"],
)
def test_a_changed_file_is_reported_even_if_its_reader_swallows_the_error(tmp_path, harm):
    stored = keep(Folder(tmp_path), tmp_path, bytes(3 * BLOCK))
    (tmp_path / "file").write_bytes(harm((tmp_path / "file").read_bytes()))
    with pytest.raises(Damaged), stored.open(Folder(tmp_path)) as reader, suppress(Damaged):
        reader.part(stored.layout.parts[0]).read()


def test_memory_does_not_grow_with_the_file(tmp_path):
    tracemalloc.start()
    with Spool(tmp_path) as spool:
        spool.begin("audio")
        for _ in range(200):
            spool.write(bytes(BLOCK))
        Folder(tmp_path).put("file", spool.finish())
    with VaultFile("file", spool.key, spool.layout).open(Folder(tmp_path)) as reader:
        file = reader.part(spool.layout.parts[0])
        size = sum(map(len, iter(lambda: file.read(BLOCK), b"")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size == 200 * BLOCK
    assert peak < 10 * BLOCK


def test_a_sealed_value_opens_only_with_its_key_and_context():
    key = Key.generate()
    sealed = key.seal(b"words", "answer")
    assert key.open(sealed, "answer") == b"words"
    for other, context in ((Key.generate(), "answer"), (key, "submission")):
        with pytest.raises(Damaged):
            other.open(sealed, context)


def test_a_bucket_keeps_returns_and_deletes_ciphertext(s3, open_store, tmp_path):
    bucket = s3.new_bucket()
    blobs, data = open_store(**bucket).blobs, pattern(2 * BLOCK + 5)
    stored = keep(blobs, tmp_path, data)
    assert data[:64] not in s3.client().get_object(Bucket=bucket["s3_bucket"], Key="file")["Body"].read()
    with stored.open(blobs) as reader:
        file = reader.part(stored.layout.parts[0])
        for start in (2 * BLOCK, 0, BLOCK + 1):
            file.seek(start)
            assert file.read() == data[start:]
    blobs.put("file", io.BytesIO(b"cut short"))
    with pytest.raises(Damaged, match="cut short"), stored.open(blobs) as reader:
        reader.read(BLOCK, 1)
    blobs.delete("file")
    blobs.delete("file")
    with pytest.raises(Damaged, match="no file"):
        blobs.open("file")
    with pytest.raises(Unavailable, match="bucket"):
        open_store(**bucket | {"s3_secret_key": "wrong"}).check_vault()
