"""Has each Piper voice say each sentence, and stores the audio for `scripts.synthetic`.

    python -m scripts.record_sentences

Piper draws its own random numbers, so each run gives other audio. That changes every test's input and the pinned
scores: run it only to add a voice, whose missing files it then writes. The voices come from public-domain recordings.
"""

import json

import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig
from scipy.signal import resample_poly

from scripts.synthetic import FOLDER, VOICES, write_opus
from voxscreen.spec import SAMPLE_RATE

REVISION = "787e2bde51f316fdd6727dbe37b765f37c766413"
STYLES = {
    "lively": SynthesisConfig(length_scale=0.95, noise_scale=0.7, noise_w_scale=0.8),
    "flat": SynthesisConfig(length_scale=1.3, noise_scale=0.3, noise_w_scale=0.3),
}
SENTENCES = (
    "On Saturday I repaired the fence behind the house.",
    "My neighbour lent me a ladder and a box of nails.",
    "We usually have soup and bread in the evening.",
    "The bus to work takes about forty minutes.",
    "I have been reading a long book about the ocean.",
    "My brother telephones every Sunday after lunch.",
    "There is a small bakery at the end of our street.",
    "In spring we planted beans and a few tomatoes.",
    "The dog wakes me before the alarm goes off.",
    "I spent the morning answering letters at my desk.",
    "Our daughter is learning to play the piano.",
    "Last month the kitchen window had to be replaced.",
    "I walk through the park when the weather is dry.",
    "We watched the match together at a friend's place.",
    "The shop was closed, so I went back the next day.",
    "Most nights I go to bed at around eleven.",
    "A colleague of mine has just moved to the city.",
    "I keep the old photographs in a drawer upstairs.",
    "We took the early train to visit my parents.",
    "After dinner I wash the dishes and listen to the radio.",
)


def load(name: str) -> PiperVoice:
    stem = f"en/en_US/{name}/medium/en_US-{name}-medium"
    files = (hf_hub_download("rhasspy/piper-voices", stem + end, revision=REVISION) for end in (".onnx", ".onnx.json"))
    return PiperVoice.load(*files)


def say(piper: PiperVoice, sentence: str, config: SynthesisConfig) -> np.ndarray:
    (chunk,) = piper.synthesize(sentence, config)
    return 0.5 * resample_poly(chunk.audio_float_array, SAMPLE_RATE, chunk.sample_rate)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for voice in VOICES:
        piper = load(voice)
        for style, config in STYLES.items():
            if not (path := FOLDER / f"{voice}-{style}.opus").exists():
                said = [say(piper, sentence, config) for sentence in SENTENCES]
                write_opus(path, np.concatenate(said).astype(np.float32))
                path.with_suffix(".json").write_text(json.dumps(np.cumsum([*map(len, said)]).tolist()) + "\n")


if __name__ == "__main__":
    main()
