"""The demo bundle, which learned from synthetic speech, and a synthetic recording to try it on."""

from pathlib import Path

BUNDLE = Path(__file__).parent / "bundle"
SAMPLE = Path(__file__).parent / "sample.opus"
