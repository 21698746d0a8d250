"""Simulated sites, each with its own room, microphone and background noise."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from voxscreen.spec import SAMPLE_RATE


@dataclass(frozen=True)
class Site:
    reverberation_s: float
    echo_level: float
    """Beside the direct sound."""
    microphone_db: dict[int, float]
    """The gain at each of these frequencies."""
    noise_below_hz: float
    noise_db: float
    """From the level of the speech."""

    def record(self, samples: np.ndarray, seed: int) -> np.ndarray:
        """`seed` decides where in the room the speaker sits."""
        rng, length = np.random.default_rng(seed), round(self.reverberation_s * SAMPLE_RATE)
        tail = rng.normal(size=length) * np.logspace(0, -3, length)
        heard = signal.fftconvolve(samples, np.r_[1, self.echo_level * tail / np.linalg.norm(tail)])[: len(samples)]
        gains = 10 ** (np.array(list(self.microphone_db.values())) / 20)
        heard = signal.fftconvolve(heard, signal.firwin2(255, list(self.microphone_db), gains, fs=SAMPLE_RATE), "same")
        noise = signal.lfilter(*signal.butter(1, self.noise_below_hz, fs=SAMPLE_RATE), rng.normal(size=len(samples)))
        heard = heard / heard.std() + noise / noise.std() * 10 ** (self.noise_db / 20)
        return (0.7 * heard / np.abs(heard).max()).astype(np.float32)


SITES = {
    "headset": Site(0.15, 0.1, {0: 6, 200: 6, 600: 0, 2000: -4, 5000: -8, 8000: -14}, 200, -35),
    "laptop": Site(0.6, 0.9, {0: -25, 200: -12, 600: 0, 2500: 7, 5000: 2, 8000: -3}, 6000, -24),
    "tablet": Site(0.35, 0.5, {0: -10, 300: 0, 1000: 6, 2000: -5, 4000: 4, 8000: -6}, 800, -22),
}
