"""Fits the heads, the blend and the thresholds on hard simulated corpora, and tests them on new speakers.

python -m benchmarks.hard_cases [--seeds 100] [--first 1000]
"""

import numpy as np
import typer

from scripts.hard_cases import CASES, trial


def main(seeds: int = 100, first: int = 1000) -> None:
    """Each figure is the mean over the seeds."""
    for number, (name, case) in enumerate(CASES.items()):
        trials = [trial(case, seed) for seed in range(first, first + seeds)]
        if not number:
            print(f"{'':24}", *(f"{field:>13}" for field in trials[0]._fields))
        print(f"{name:24}", *(f"{value:13.3f}" for value in np.mean(trials, axis=0)), flush=True)


if __name__ == "__main__":
    typer.run(main)
