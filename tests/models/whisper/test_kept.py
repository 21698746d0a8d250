import torch
from filelock import FileLock

from voxscreen.models.whisper.kept import kept


def of(value):
    return lambda: {"x": torch.full((1000,), value)}


def test_tensors_are_worked_out_once(tmp_path):
    path = tmp_path / "new" / "x.safetensors"
    assert [kept(path, of(value))["x"][0] for value in (1, 2)] == [1, 1]


def test_a_copy_that_is_cut_short_is_replaced(tmp_path):
    kept(path := tmp_path / "x.safetensors", of(1))
    path.write_bytes(path.read_bytes()[:-8])
    assert [kept(path, of(value))["x"][-1] for value in (2, 3)] == [2, 2]


def test_a_folder_that_cannot_be_made_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert [kept(tmp_path / "file" / "x.safetensors", of(value))["x"][0] for value in (1, 2)] == [1, 2]


def test_nobody_waits_for_another_writer(tmp_path):
    with FileLock(tmp_path / "x.lock"):
        assert kept(tmp_path / "x.safetensors", of(1))["x"][0] == 1
    assert not (tmp_path / "x.safetensors").exists()
