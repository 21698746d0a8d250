"""How a bundle's outcomes fall among a clinic's own patients, once there are enough of them to go by."""

from contextlib import suppress
from functools import lru_cache
from time import monotonic
from uuid import UUID

from voxscreen.estimates import Figures
from voxscreen.store.cohort import count_labelled
from voxscreen.store.errors import Damaged, Unavailable
from voxscreen.store.store import Store

LEAST_OF_A_CLASS = 30
_FRESH_S = 300


class LocalRates:
    """Every result's page asks, so an answer is kept until a label is added, or for a few minutes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._kept = lru_cache(256)(self._work_out)

    def of(self, bundle_id: str, clinic_id: UUID | None) -> tuple[int, Figures] | None:
        """Return the number of patients, and the rates under the names of an evaluation."""
        with self._store.read() as tx:
            labelled = count_labelled(tx, bundle_id, clinic_id)
        if labelled >= 2 * LEAST_OF_A_CLASS:
            with suppress(Damaged, Unavailable):  # a vault that is away must not hide a result
                return self._kept(bundle_id, clinic_id, labelled, monotonic() // _FRESH_S)
        return None

    def _work_out(self, bundle_id: str, clinic_id: UUID | None, *_: object) -> tuple[int, Figures] | None:
        from voxscreen.store.validation import validate  # SciPy takes a second to load

        found = validate(self._store, bundle_id, clinic_id)
        if min(found.positives, found.patients - found.positives) < LEAST_OF_A_CLASS:
            return None
        renamed = {"patients_found": found.figures["sensitivity"], "controls_cleared": found.figures["specificity"]}
        return found.patients, found.figures | renamed
