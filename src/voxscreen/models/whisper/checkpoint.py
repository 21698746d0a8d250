"""What every engine must agree on: a checkpoint's shape, its prompt, and the tokens that it may not write."""

import json
from dataclasses import dataclass
from pathlib import Path

from tokenizers import Tokenizer

from voxscreen.errors import BadInput
from voxscreen.models.pretrained import fetch
from voxscreen.spec import Pretrained

_FILES = ("config.json", "generation_config.json", "tokenizer.json")


@dataclass(frozen=True)
class Checkpoint:
    """A multilingual Whisper model in the format of transformers."""

    folder: Path
    tokenizer: Tokenizer
    n_mels: int
    width: int
    languages: dict[str, int]  # code to token
    start: int
    task: tuple[int, int]  # transcribe, with no timestamps
    end: int
    suppressed: list[int]
    suppressed_first: list[int]

    def prompt(self, language: str) -> list[int]:
        """The tokens that ask for a plain transcript in `language`, with no earlier text."""
        if language not in self.languages:
            raise BadInput(f"Whisper does not know the language {language!r}. Use one of: {', '.join(self.languages)}.")
        return [self.start, self.languages[language], *self.task]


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
        folder=folder,
        tokenizer=Tokenizer.from_file(str(folder / "tokenizer.json")),
        n_mels=config["num_mel_bins"],
        width=config["d_model"],
        languages={token.strip("<|>"): index for token, index in sorted(generation["lang_to_id"].items())},
        start=generation["decoder_start_token_id"],
        task=(generation["task_to_id"]["transcribe"], generation["no_timestamps_token_id"]),
        end=end,
        # Every token after `end` is a language, a task or a timestamp.
        suppressed=sorted({*(generation.get("suppress_tokens") or ()), *range(end + 1, config["vocab_size"])}),
        suppressed_first=generation.get("begin_suppress_tokens") or [],
    )
