"""Models with random weights, which take as long to run as trained ones of the same shape."""

import shutil
from pathlib import Path

import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import save_file

from voxscreen import demo
from voxscreen.bundle import MODEL_CARD, Bundle, Widths, read_bundle, seal_bundle
from voxscreen.models.ensemble import FoldModel
from voxscreen.models.pretrained import fetch
from voxscreen.models.whisper.checkpoint import read_checkpoint
from voxscreen.spec import Architecture, Pretrained, Spec

COMMON_TOKENS = slice(300, 1000)


def like(spec: Spec, folder: Path, device: torch.device) -> Spec:
    """Write random stand-ins for the pretrained models of `spec` under `folder`."""
    torch.manual_seed(0)
    whisper, text = _described(spec.whisper_model, folder / "whisper"), _described(spec.text_model, folder / "text")
    with device:
        bert = transformers.AutoModel.from_config(transformers.AutoConfig.from_pretrained(text.name))
        model = transformers.AutoModelForSpeechSeq2Seq.from_config(
            transformers.AutoConfig.from_pretrained(whisper.name)
        )
    model.generation_config = transformers.GenerationConfig.from_pretrained(whisper.name)
    language = read_checkpoint(whisper).languages[spec.language]
    model.generation_config.suppress_tokens.append(language)
    _make_talkative(model.model.decoder, language)
    model.half().save_pretrained(whisper.name)
    bert.save_pretrained(text.name)
    return spec.model_copy(update={"whisper_model": whisper, "text_model": text})


def bundle(spec: Spec, folder: Path) -> Bundle:
    """Write five untrained folds of the paper's network, with the demo bundle's linear heads resized to fit."""
    contents = read_bundle(demo.BUNDLE).contents
    text_width = transformers.AutoConfig.from_pretrained(fetch(spec.text_model)).hidden_size
    widths = Widths(
        sequences={"audio": 3 * spec.n_mels, "text": text_width},
        pooled=contents.widths.pooled | {"whisper": 2 * read_checkpoint(spec.whisper_model).width, "text": text_width},
    )
    folder.mkdir(exist_ok=True)
    shutil.copy(demo.BUNDLE / MODEL_CARD, folder)
    for name in contents.weights:
        save_file(FoldModel(Architecture(), widths).state_dict(), folder / name)
    changes = {"spec": spec, "architecture": Architecture(), "widths": widths}
    return seal_bundle(folder, contents.model_copy(update=changes))


def _described(model: Pretrained, folder: Path) -> Pretrained:
    """Copy all of `model` but its weights."""
    source = Path(model.name)
    if not source.is_dir():
        source = Path(snapshot_download(model.name, allow_patterns=["*.json", "*.txt"]))
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors*", "*.bin*"))
    return Pretrained(name=str(folder))


@torch.no_grad()
def _make_talkative(decoder: torch.nn.Module, language: int) -> None:
    """Make it hear `language`, and write varied, short tokens without end: text that passes every check."""
    decoder.embed_positions.weight.normal_(std=10)
    decoder.embed_tokens.weight[COMMON_TOKENS] *= 10
    decoder.layer_norm.bias.fill_(0.1)
    decoder.embed_tokens.weight[language] = 1
