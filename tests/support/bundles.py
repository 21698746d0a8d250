"""Bundles for tests, made from the demo bundle so that none has to be trained."""

import shutil

from voxscreen.bundle import read_bundle, seal_bundle
from voxscreen.demo import BUNDLE


def clinical_copy(folder, *, beats_chance=True, **changes):
    """Copy the demo bundle to `folder` without its demo mark, and return the folder. `changes` alter its contents."""
    shutil.copytree(BUNDLE, folder)
    contents = read_bundle(folder).contents
    intervals = contents.evaluation.intervals | {"auc": (0.8 if beats_chance else 0.4, 1.0)}
    evaluation = contents.evaluation.model_copy(update={"intervals": intervals})
    seal_bundle(folder, contents.model_copy(update={"demo": False, "evaluation": evaluation, **changes}))
    return folder
