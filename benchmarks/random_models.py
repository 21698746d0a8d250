"""Models with random weights, which take as long to run as trained ones of the same shape."""

import shutil
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import save_file

from voxscreen import demo
from voxscreen.bundle import MODEL_CARD, Bundle, Widths, read_bundle, seal_bundle
from voxscreen.models.device import choose_device
from voxscreen.models.ensemble import FoldModel
from voxscreen.models.features.extractor import FeatureExtractor
from voxscreen.models.network import sequences
from voxscreen.models.self_check import record_check
from voxscreen.models.whisper.checkpoint import read_checkpoint
from voxscreen.models.whisper.transcriber import Transcriber
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE, Architecture, Pretrained, Spec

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


def bundle(spec: Spec, folder: Path, settings: ScoringSettings) -> Bundle:
    """Write five untrained folds of the default recipe's network, with their heads and a self-check."""
    extractor, architecture = FeatureExtractor(spec, settings), Architecture(frame_pool=4, skip_padding=True)
    listen = Transcriber(spec, settings).listen
    (clip,) = extractor.extract([silence := np.zeros(SAMPLE_RATE, np.float32)], [""], [listen(silence)])
    widths = Widths(
        sequences={name: values.shape[1] for name, values in sequences(clip, architecture).items()},
        pooled={name: len(vector) for name, vector in clip.pooled.items()},
    )
    contents = read_bundle(demo.BUNDLE).contents
    folder.mkdir(exist_ok=True)
    shutil.copy(demo.BUNDLE / MODEL_CARD, folder)
    models = [FoldModel(architecture, widths).eval() for _ in contents.weights]
    for name, model in zip(contents.weights, models, strict=True):
        save_file(model.state_dict(), folder / name)
    check = record_check(folder, spec, [each.to(choose_device(settings)) for each in models], extractor, listen)
    changes = {"spec": spec, "architecture": architecture, "widths": widths, "self_check": check}
    return seal_bundle(folder, contents.model_copy(update=changes | {"familiar_range": None}))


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
