"""The paper's studies, with the accuracy, precision, recall and F1 that it reports on Androids, in percent."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Variant:
    settings: dict[str, str]
    figures: str = ""

    @property
    def name(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.settings.items()) or "full model"

    @property
    def published(self) -> dict[str, str]:
        return dict(zip(("accuracy", "precision", "recall", "f1"), self.figures.split(), strict=False))


@dataclass(frozen=True)
class Study:
    """The other variants are tested against the first."""

    title: str
    base: dict[str, str]
    variants: list[Variant]

    def narrowed(self, overrides: Mapping[str, str]) -> list[Variant]:
        """`overrides` hold for every variant, so they can fix one axis of a grid."""
        known = {variant.name: variant for variant in self.variants}
        fixed = (
            Variant({key: overrides.get(key, own) for key, own in each.settings.items()}) for each in self.variants
        )
        return list({variant.name: known.get(variant.name, variant) for variant in fixed}.values())


_FULL_MODEL = "93.2±5.7 93.2±9.7 96.2±4.7 94.2±4.7"
_SECONDS = ("20", "30", "45", "60")
_BASELINE = {"audio_model": "mel", "text_model": "italian-bert", "segment_s": "30"}
_TABLE_III = {
    ("mel", "bert"): ("77.2 76.2 88.1 80.5", "85.2 85.9 89.3 86.8", "84.3 84.9 87.3 85.4", "85.8 87.0 88.9 87.1"),
    ("mel", "italian-bert"): (
        "86.4 86.8 89.5 87.3",
        "90.4 90.8 92.0 90.8",
        "88.1 87.1 90.9 88.7",
        "87.5 90.4 87.8 88.0",
    ),
    ("mel", "xlm-roberta"): (
        "68.5 66.1 92.7 76.1",
        "67.9 69.1 85.4 74.2",
        "70.8 69.8 85.6 75.0",
        "75.5 75.0 86.2 78.9",
    ),
    ("hubert", "bert"): ("76.2 74.1 86.4 78.8", "77.9 76.9 88.0 80.9", "77.3 77.5 87.4 80.4", "79.9 81.1 85.4 82.0"),
    ("hubert", "italian-bert"): (
        "83.1 80.4 91.7 85.0",
        "82.5 80.6 91.1 84.7",
        "85.4 85.7 89.5 86.6",
        "80.2 80.8 87.1 82.5",
    ),
    ("hubert", "xlm-roberta"): (
        "70.4 71.4 81.6 72.8",
        "71.3 72.4 87.7 76.0",
        "70.8 71.7 83.2 74.7",
        "76.4 75.5 86.5 78.6",
    ),
    ("wav2vec2", "bert"): ("78.8 77.6 86.6 80.9", "81.0 79.6 90.4 83.8", "79.7 84.5 82.8 80.4", "80.8 83.6 83.0 82.1"),
    ("wav2vec2", "italian-bert"): (
        "86.8 85.4 93.5 88.3",
        "86.2 85.9 92.2 88.1",
        "83.1 85.5 87.7 85.1",
        "84.0 85.1 87.3 85.5",
    ),
    ("wav2vec2", "xlm-roberta"): (
        "73.3 73.3 79.6 75.0",
        "73.9 75.0 82.7 76.6",
        "71.0 71.5 81.8 74.3",
        "81.6 81.1 86.1 82.7",
    ),
}
_PAIRINGS = [
    Variant({"audio_model": audio, "text_model": text, "segment_s": seconds}, figures)
    for (audio, text), row in _TABLE_III.items()
    for seconds, figures in zip(_SECONDS, row, strict=True)
]

STUDIES = {
    "table3": Study(
        "Table III: feature extractors and segment lengths",
        {"recipe": "paper", "adversary": "false"},
        sorted(_PAIRINGS, key=lambda variant: variant.settings != _BASELINE),
    ),
    "table5": Study(
        "Table V: modalities",
        {"recipe": "paper"},
        [
            Variant({"modality": "both"}, _FULL_MODEL),
            Variant({"modality": "audio"}, "73.4±9.5 74.9±10.1 79.0±10.7 76.2±8.3"),
            Variant({"modality": "text"}, "85.3±8.1 87.7±9.7 87.7±9.4 87.0±6.0"),
        ],
    ),
    "table6": Study(
        "Table VI: ablations",
        {"recipe": "paper"},
        [
            Variant({}, _FULL_MODEL),
            Variant({"adversary": "false"}, "90.7±8.9 90.4±10.4 91.9±7.9 90.9±8.5"),
            Variant({"intra_attention": "false"}, "87.3±10.4 85.9±12.9 92.6±6.5 88.7±8.9"),
            Variant({"cross_attention": "false"}, "89.8±6.8 89.3±10.2 92.5±6.9 90.4±6.4"),
            Variant({"layer_norm": "false"}, "88.9±7.7 89.5±12.1 92.6±6.9 90.2±6.3"),
        ],
    ),
}
