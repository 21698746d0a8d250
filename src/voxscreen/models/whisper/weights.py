"""Whisper's weights as `network` reads them: joined, folded, and in the form that the arithmetic multiplies.

A decoding step is bound by the latency of small kernels, and RMSNorm's is half of LayerNorm's. The two are equal on a
residual stream whose mean is zero. So whatever writes to the decoder's stream is centred here, and each norm's shift
moves into the bias of the layer that reads it.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from voxscreen.models.whisper.arithmetic import Arithmetic

Weights = dict[str, Tensor]
_Named = Iterator[tuple[str, Tensor]]

VERSION = 1
"""Part of the name of a stored copy. Raise it when `arrange` would give other tensors than before."""


@torch.no_grad()
def arrange(source: Any, vocabulary: int, arithmetic: Arithmetic) -> Weights:
    """`source` is transformers' model, of which nothing is kept. Only the first `vocabulary` tokens get logits."""
    weights = {"decoder.tokens": source.model.decoder.embed_tokens.weight.to(arithmetic.device, copy=True)}
    for name, tensor in (*_encoder(source.model.encoder), *_decoder(source.model.decoder)):
        weights[name] = arithmetic.place(tensor)
    for name, (weight, bias) in _matrices(source, vocabulary, arithmetic.device):
        weights |= {f"{name}.{part}": tensor for part, tensor in arithmetic.compact(weight, bias).items()}
    return weights


def _encoder(source: Any) -> _Named:
    yield "encoder.positions", source.embed_positions.weight
    modules = {"conv1": source.conv1, "conv2": source.conv2, "norm": source.layer_norm}
    for number, layer in enumerate(source.layers):
        modules |= {
            f"{number}.attention_norm": layer.self_attn_layer_norm,
            f"{number}.mlp_norm": layer.final_layer_norm,
        }
    for name, module in modules.items():
        yield from module.named_parameters(f"encoder.{name}")


def _decoder(source: Any) -> _Named:
    yield "decoder.positions", source.embed_positions.weight
    yield "decoder.logits.gain", source.layer_norm.weight
    for number, layer in enumerate(source.layers):
        yield f"decoder.{number}.qkv.gain", layer.self_attn_layer_norm.weight
        yield f"decoder.{number}.cross_q.gain", layer.encoder_attn_layer_norm.weight
        yield f"decoder.{number}.up.gain", layer.final_layer_norm.weight


def _matrices(source: Any, vocabulary: int, device: torch.device) -> Iterator[tuple[str, tuple[Tensor, Tensor]]]:
    """Each in float32, one at a time."""

    def join(*linears: nn.Linear) -> tuple[Tensor, Tensor]:
        """One layer that does the work of several. Keys have no bias."""
        weight = torch.cat([linear.weight.to(device) for linear in linears])
        bias = torch.cat([torch.zeros_like(each.weight[:, 0]) if each.bias is None else each.bias for each in linears])
        return weight.float(), bias.to(device, torch.float32)

    def reader(norm: nn.LayerNorm, *linears: nn.Linear) -> tuple[Tensor, Tensor]:
        weight, bias = join(*linears)
        return weight, bias + weight @ norm.bias.to(weight)

    def writer(linear: nn.Linear) -> tuple[Tensor, Tensor]:
        weight, bias = join(linear)
        return weight - weight.mean(0), bias - bias.mean()

    for number, layer in enumerate(source.model.encoder.layers):
        own = layer.self_attn
        yield f"encoder.{number}.qkv", join(own.q_proj, own.k_proj, own.v_proj)
        yield f"encoder.{number}.out", join(own.out_proj)
        yield f"encoder.{number}.up", join(layer.fc1)
        yield f"encoder.{number}.down", join(layer.fc2)
    for number, layer in enumerate(source.model.decoder.layers):
        own, cross = layer.self_attn, layer.encoder_attn
        yield f"decoder.{number}.qkv", reader(layer.self_attn_layer_norm, own.q_proj, own.k_proj, own.v_proj)
        yield f"decoder.{number}.out", writer(own.out_proj)
        yield f"decoder.{number}.cross_q", reader(layer.encoder_attn_layer_norm, cross.q_proj)
        yield f"decoder.{number}.cross_kv", join(cross.k_proj, cross.v_proj)
        yield f"decoder.{number}.cross_out", writer(cross.out_proj)
        yield f"decoder.{number}.up", reader(layer.final_layer_norm, layer.fc1)
        yield f"decoder.{number}.down", writer(layer.fc2)
    weight, bias = reader(source.model.decoder.layer_norm, source.proj_out)
    yield "decoder.logits", (weight[:vocabulary], bias[:vocabulary])
