"""What every engine must agree on: a checkpoint's shape, its prompt, and the tokens that it may not write."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from voxscreen.errors import BadInput
from voxscreen.models.pretrained import fetch
from voxscreen.spec import Pretrained

_FILES = ("config.json", "generation_config.json", "tokenizer.json")


@dataclass(frozen=True)
class Task:
    """What to write for each window, greedily."""

    prompt: list[int]
    max_tokens: int


@dataclass(frozen=True)
class Checkpoint:
    """A multilingual Whisper model in the format of transformers."""

    name: str
    folder: Path
    tokenizer: Tokenizer
    n_mels: int
    width: int
    heads: tuple[int, int]  # of the encoder and of the decoder
    tokens: int
    languages: dict[str, int]  # code to token
    start: int
    transcribe: int
    no_timestamps: int
    end: int
    suppressed: list[int]
    suppressed_first: list[int]

    @property
    def fingerprint(self) -> str:
        """Changes when one of its files does, without reading gigabytes of weights."""
        paths = sorted(self.folder.resolve().iterdir())
        files = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
        return f"{Path(self.name).name}-{hashlib.sha256(repr(files).encode()).hexdigest()[:16]}"

    def task(self, language: str, max_tokens: int) -> Task:
        """Ask for a plain transcript in `language`, with no earlier text."""
        if language not in self.languages:
            raise BadInput(f"Whisper does not know the language {language!r}. Use one of: {', '.join(self.languages)}.")
        return Task([self.start, self.languages[language], self.transcribe, self.no_timestamps], max_tokens)

    def load(self) -> Any:
        """The model as transformers builds it, with its weights as they are stored."""
        import transformers  # takes seconds, which a model that is already converted never needs

        transformers.logging.disable_progress_bar()
        return transformers.WhisperForConditionalGeneration.from_pretrained(self.folder, dtype="auto")


def read_checkpoint(model: Pretrained) -> Checkpoint:
    """Fetch `model` and read all but its weights."""
    folder = fetch(model)
    if missing := [name for name in _FILES if not (folder / name).is_file()]:
        raise BadInput(f"{model.name} is not a Whisper model in the format of transformers: it has no {missing[0]}.")
    config = json.loads((folder / "config.json").read_bytes())
    generation = json.loads((folder / "generation_config.json").read_bytes())
    if config.get("model_type") != "whisper" or not generation.get("lang_to_id"):
        raise BadInput(
            f"{model.name} is not a multilingual Whisper model, and only those can check a recording's language. "
            "Use one such as openai/whisper-small, without `.en`."
        )
    end = config["eos_token_id"]
    return Checkpoint(
        name=model.name,
        folder=folder,
        tokenizer=Tokenizer.from_file(str(folder / "tokenizer.json")),
        n_mels=config["num_mel_bins"],
        width=config["d_model"],
        heads=(config["encoder_attention_heads"], config["decoder_attention_heads"]),
        tokens=config["vocab_size"],
        languages={token.strip("<|>"): index for token, index in sorted(generation["lang_to_id"].items())},
        start=generation["decoder_start_token_id"],
        transcribe=generation["task_to_id"]["transcribe"],
        no_timestamps=generation["no_timestamps_token_id"],
        end=end,
        # Every token after `end` is a language, a task or a timestamp.
        suppressed=sorted({*(generation.get("suppress_tokens") or ()), *range(end + 1, config["vocab_size"])}),
        suppressed_first=generation.get("begin_suppress_tokens") or [],
    )
