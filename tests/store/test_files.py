import pytest

from tests.support.rows import enqueue, member, recordings_in_vault
from tests.support.service import both_databases
from voxscreen.store import files, screenings
from voxscreen.store.errors import Unavailable
from voxscreen.store.tables import Screening, new_id
from voxscreen.store.vault import Spool

pytestmark = both_databases


def interrupt_upload(store, error):
    with (
        pytest.raises(error),
        Spool(store.settings.data_dir) as spool,
        files.keeping(store, Screening(id=new_id()), spool),
    ):
        raise error


def test_a_refused_upload_leaves_no_file(store):
    interrupt_upload(store, ValueError)
    assert not recordings_in_vault(store)


def test_the_file_of_a_process_that_died_goes_once_it_is_old_and_no_other_does(open_store):
    patient, hasty = open_store(), open_store(orphan_s=1e-6)
    kept = enqueue(hasty)
    interrupt_upload(patient, SystemExit)
    young = recordings_in_vault(patient)
    interrupt_upload(hasty, SystemExit)
    assert len(recordings_in_vault(patient)) == 3
    files.purge(patient)
    assert recordings_in_vault(patient) == young > {str(kept)}


def test_an_upload_whose_file_was_swept_meanwhile_is_not_accepted(open_store, monkeypatch):
    store = open_store(orphan_s=1e-6)
    put = store.blobs.put
    monkeypatch.setattr(store.blobs, "put", lambda *file: (files.purge(store), put(*file)))
    with pytest.raises(Unavailable, match="ORPHAN"):
        enqueue(store)
    assert not recordings_in_vault(store)


def test_an_erasure_that_was_cut_off_before_the_file_went_is_completed(store):
    screening, actor = enqueue(store), member(store)
    with store.write() as tx:
        screenings.erase(tx, actor, screening)
    assert recordings_in_vault(store)
    files.purge(store)
    assert not recordings_in_vault(store)
