"""Everything that `--preset` and `--set` decide about a run."""

import difflib
import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from voxscreen.choices import LANGUAGES
from voxscreen.errors import BadInput
from voxscreen.models.pretrained import pin
from voxscreen.spec import LANGUAGE_CODE, Architecture, Frozen, Pretrained, Spec
from voxscreen.training.corpus.visits import Corpus
from voxscreen.training.folds import Check, Folding, split_problems

_SHORT_NAMES = {
    "wav2vec2": "facebook/wav2vec2-base-960h",
    "hubert": "facebook/hubert-large-ls960-ft",
    "bert": "google-bert/bert-base-multilingual-cased",
    "italian-bert": "dbmdz/bert-base-italian-xxl-cased",
    "xlm-roberta": "FacebookAI/xlm-roberta-large",
    "dam": "KintsugiHealth/dam@df83a1e00101d9c06a5042b96b921eb94d5a2528",
}
_PRESETS = {
    "paper": {"whisper_model": "openai/whisper-large-v3", "text_model": "italian-bert"},
    "fast": {"whisper_model": "openai/whisper-large-v3-turbo", "text_model": "xlm-roberta"},
    "tiny": {"whisper_model": "openai/whisper-tiny", "text_model": "bert"},
}


class Recipe(Frozen):
    """How a fold is fitted. The defaults are Algorithm 1's."""

    adversary: bool = True
    reversal: float = Field(default=0.5, ge=0)
    warmup_epochs: int = Field(default=0, ge=0, description="The reversal grows over these, and none of them is kept.")
    within_class: bool = Field(default=False, description="The adversary tells apart only speakers of one label.")
    domain_blind: bool = Field(default=False, description="Whether to hide the site and the interviewer in each class.")
    learning_rate: float = Field(default=1e-5, gt=0, le=1)
    weight_decay: float = Field(default=1e-5, ge=0)
    plateau_factor: float = Field(default=0.5, gt=0, lt=1)
    plateau_patience: int = Field(default=1, ge=0)
    max_epochs: int = Field(default=100, ge=1)
    stopping: Literal["paper", "best_epoch"] = "paper"
    stop_epsilon: float = Field(default=0.1, ge=0)
    stop_patience: int = Field(default=3, ge=1)
    batch_segments: int = Field(default=0, ge=0, description="Of mixed speakers. At 0, a step is one speaker.")
    averaging: float = Field(default=0, ge=0, lt=1, description="The past's share in a running mean of the weights.")
    standardise: bool = False
    augment: bool = False
    precision: Literal["auto", "float32"] = "auto"
    heads: bool = Field(default=False, description="Whether to blend in linear heads, and to calibrate.")
    rerecordings: int = Field(default=0, ge=0, le=8, description="Of a segment of each speaker, for the audio heads.")
    target_sensitivity: float | None = Field(default=None, gt=0.5, lt=1, description="None: the one-half rule.")
    target_specificity: float = Field(default=0.8, gt=0, lt=1)
    max_indeterminate: float = Field(default=1, ge=0, le=1)


class Testing(Frozen):
    folds: Folding = "speaker"


class Reporting(Frozen):
    """Options that change no weight."""

    demo: bool = False
    terms: str | None = Field(default=None, description="The corpus's terms of use.")
    robustness_speakers: int = Field(default=24, ge=0)
    probe: bool = True


class Config(Frozen):
    recipe_name: str
    spec: Spec
    architecture: Architecture
    recipe: Recipe
    testing: Testing
    reporting: Reporting

    @property
    def rerecordings(self) -> int:
        """How many the run needs of each speaker: only the audio heads read them."""
        return self.recipe.rerecordings if self.recipe.heads and self.spec.modality != "text" else 0

    @property
    def check(self) -> Check:
        return partial(split_problems, folding=self.testing.folds)

    def flat(self) -> dict[str, Any]:
        """Every setting, under its `--set` key."""
        parts = (getattr(self, part) for part in _PARTS)
        return {"recipe": self.recipe_name} | {key: _unparse(value) for part in parts for key, value in part}


_PARTS: dict[str, type[Frozen]] = {
    "spec": Spec,
    "architecture": Architecture,
    "recipe": Recipe,
    "testing": Testing,
    "reporting": Reporting,
}
_RECIPES: dict[str, dict[str, Any]] = {
    "paper": {},
    "default": {
        "frame_pool": 4,
        "skip_padding": True,
        "warmup_epochs": 6,
        "within_class": True,
        "domain_blind": True,
        "learning_rate": 1e-4,
        "weight_decay": 0.01,
        "plateau_patience": 5,
        "max_epochs": 15,
        "stopping": "best_epoch",
        "batch_segments": 16,
        "averaging": 0.6,
        "standardise": True,
        "augment": True,
        "heads": True,
        "rerecordings": 2,
        "target_sensitivity": 0.9,
    },
}
KEYS = ["recipe", *(key for part in _PARTS.values() for key in part.model_fields)]


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """Read `KEY=VALUE` pairs, and refuse a key that does not exist."""
    values = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise BadInput(f"--set takes KEY=VALUE, not {assignment!r}.")
        if key not in KEYS:
            close = difflib.get_close_matches(key, KEYS)
            hint = f"Did you mean {' or '.join(close)}?" if close else f"The settings are: {', '.join(KEYS)}."
            raise BadInput(f"There is no setting {key!r}. {hint}")
        values[key] = value
    return values


def overrides_of(assignments: Iterable[str] | None, language: str | None) -> dict[str, str]:
    return parse_assignments(assignments or []) | ({"language": language.lower()} if language else {})


def corpus_check(overrides: Mapping[str, str]) -> Check:
    """What a corpus must pass before it can be configured."""
    return partial(split_problems, folding="site" if overrides.get("folds") == "site" else "speaker")


def configure(corpus: Corpus, preset: str, overrides: Mapping[str, str]) -> Config:
    """Lay `overrides` over the recipe, the preset and what the corpus implies. Touches no model."""
    name = overrides.get("recipe", "default")
    if corpus.text_only and not corpus.language and "language" not in overrides:
        raise BadInput("This corpus has only text, so its language cannot be heard. Name it, as in --language en.")
    values = {"language": corpus.language or "it", "any_script": True, **_choose("preset", _PRESETS, preset)}
    values |= _choose("recipe", _RECIPES, name)
    if overrides.get("language", values["language"]) != "it" and values["text_model"] == "italian-bert":
        values["text_model"] = "xlm-roberta"
    if not re.fullmatch(LANGUAGE_CODE, overrides.get("language", "it")):
        raise BadInput(f"The language must be a code such as en or it, not {overrides['language']!r}.")
    if corpus.text_only and overrides.get("modality", "text") != "text":
        raise BadInput(f"This corpus has no audio, so it cannot be used with modality={overrides['modality']}.")
    if corpus.text_only:
        values["modality"] = "text"
    parsed = {key: _parse(key, value) for key, value in (values | dict(overrides)).items()}
    parts = {part: {key: parsed[key] for key in kind.model_fields if key in parsed} for part, kind in _PARTS.items()}
    try:
        config = Config.model_validate({"recipe_name": name, **parts})
    except ValidationError as error:
        raise BadInput(" ".join(f"{each['loc'][-1]}: {each['msg']}." for each in error.errors())) from error
    if config.spec.clinical_encoder and (
        config.spec.language != "en" or config.spec.modality == "text" or not config.recipe.heads
    ):
        raise BadInput(
            "clinical_encoder listens to English audio and feeds a head: it needs --language en, audio and heads=true."
        )
    return config


def pin_models(config: Config, corpus: Corpus) -> Config:
    """Fetch the models that the run needs, and no others, and record their commits."""
    spec = config.spec
    if spec.language not in LANGUAGES:
        raise BadInput(f"Whisper does not know the language {spec.language!r}. Use one of: {', '.join(LANGUAGES)}.")
    needed = {
        "whisper_model": not corpus.text_only,
        "text_model": spec.modality != "audio",
        "audio_model": spec.modality != "text" and spec.audio_model is not None,
    }
    pinned = {name: pin(getattr(spec, name)) for name in needed if needed[name]}
    if encoder := spec.clinical_encoder:
        from voxscreen.models.features.dam import locate

        folder = locate(encoder).parent
        local = Path(encoder.name).is_dir()
        pinned["clinical_encoder"] = pin(encoder) if local else Pretrained(name=encoder.name, revision=folder.name)
    return config.model_copy(update={"spec": spec.model_copy(update=pinned)})


def _choose(kind: str, choices: Mapping[str, dict[str, Any]], name: str) -> dict[str, Any]:
    if name not in choices:
        raise BadInput(f"There is no {kind} {name!r}. Choose from {', '.join(choices)}.")
    return choices[name]


def _parse(key: str, value: Any) -> Any:
    if (key, value) in (("audio_model", "mel"), ("target_sensitivity", "none"), ("clinical_encoder", "none")):
        return None
    if key.endswith(("_model", "_encoder")):
        name, _, revision = value.partition("@")
        if not name:
            raise BadInput(f"{key} needs a model's name or folder.")
        name, _, usual = _SHORT_NAMES.get(name, name).partition("@")
        return Pretrained(name=name, revision=revision or usual or None)
    return value


def _unparse(value: Any) -> Any:
    return "@".join(filter(None, (value.name, value.revision))) if isinstance(value, Pretrained) else value
