"""Writes the clips with which a bundle checks itself: `python -m scripts.make_check_clips`.

Bundles store their answers to these, so a clip that has been released must never change.
"""

import numpy as np

from scripts.synthetic import speak, write_opus
from tests.support.speech import mains
from voxscreen.models.self_check import CLIPS
from voxscreen.training.features.augmentation import rerecord


def main() -> None:
    in_a_room = rerecord(speak(8, voice=4, style="lively", seed=3), np.random.default_rng(2))
    clips = {
        "lively.opus": speak(8, voice=2, style="lively", seed=1),
        "slow.opus": speak(8, voice=1, style="flat", seed=2),
        "degraded.opus": in_a_room + mains(len(in_a_room), 50, in_a_room.std() / 3),
    }
    CLIPS.mkdir(exist_ok=True)
    for name, samples in clips.items():
        write_opus(CLIPS / name, (0.5 * samples / np.abs(samples).max()).astype(np.float32))


if __name__ == "__main__":
    main()
