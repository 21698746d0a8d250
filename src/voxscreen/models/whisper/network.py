"""Whisper's encoder and one step of its decoder, for inference alone, on the weights of transformers' modules."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from voxscreen.models.whisper.arithmetic import Arithmetic


class Encoder:
    """From log-mel, (batch, n_mels, 3000), to states, (batch, 1500, width)."""

    def __init__(self, source: Any, arithmetic: Arithmetic) -> None:
        place = arithmetic.place
        self._convolutions = [
            partial(F.conv1d, weight=place(conv.weight), bias=place(conv.bias), stride=conv.stride, padding=1)
            for conv in (source.conv1, source.conv2)
        ]
        self._positions = place(source.embed_positions.weight)
        self._layers = [_EncoderLayer(layer, arithmetic) for layer in source.layers]
        self._norm = _layer_norm(source.layer_norm, arithmetic)

    def __call__(self, mels: Tensor) -> Tensor:
        x = mels.to(self._positions.dtype)
        for convolution in self._convolutions:
            x = F.gelu(convolution(x))
        x = x.mT.contiguous() + self._positions
        for layer in self._layers:
            x = layer(x)
        return self._norm(x)


class _EncoderLayer:
    def __init__(self, source: Any, arithmetic: Arithmetic) -> None:
        attention = source.self_attn
        join = partial(_join, device=arithmetic.device)
        self._heads = attention.num_heads
        self._attend = arithmetic.attend
        self._attention_norm = _layer_norm(source.self_attn_layer_norm, arithmetic)
        self._qkv = arithmetic.linear(*join(attention.q_proj, attention.k_proj, attention.v_proj))
        self._out = arithmetic.linear(*join(attention.out_proj))
        self._mlp_norm = _layer_norm(source.final_layer_norm, arithmetic)
        self._up = arithmetic.linear(*join(source.fc1))
        self._down = arithmetic.linear(*join(source.fc2))

    def __call__(self, x: Tensor) -> Tensor:
        qkv = _split(self._qkv(self._attention_norm(x)), 3, self._heads)
        x += self._out(_merge(self._attend(*qkv)))
        x += self._down(torch.ops.aten.gelu_(self._up(self._mlp_norm(x))))
        return x


class Decoder:
    """One token a step. Every tensor keeps its shape and address from step to step, as a CUDA graph needs.

    A step is bound by the latency of small kernels, and RMSNorm's is half of LayerNorm's. The two are equal on a
    residual stream whose mean is zero, so whatever writes to the stream is centred as it is loaded, and each norm's
    shift moves into the bias of the layer that reads it.
    """

    def __init__(self, source: Any, projection: nn.Linear, arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic
        self._config = source.config
        self._tokens = source.embed_tokens.weight.detach().to(arithmetic.device, copy=True)
        self._positions = arithmetic.place(source.embed_positions.weight)
        self._layers = [_DecoderLayer(layer, arithmetic) for layer in source.layers]
        self._logits = _reader(source.layer_norm, projection, arithmetic=arithmetic)

    def allocate(self, batch: int, length: int) -> Tensor:
        """Room for keys and values: (layers, 2, batch, heads, length, size)."""
        heads = self._config.decoder_attention_heads
        shape = (len(self._layers), 2, batch, heads, length, self._config.d_model // heads)
        return torch.empty(shape, dtype=self._arithmetic.attention_dtype, device=self._arithmetic.device)

    def listen(self, states: Tensor, heard: Tensor) -> None:
        """Fill `heard` with the keys and values of the encoder's states."""
        for layer, cache in zip(self._layers, heard, strict=True):
            cache.copy_(layer.keys_and_values(states))

    def step(self, tokens: Tensor, position: Tensor, written: Tensor, heard: Tensor) -> Tensor:
        """Add `tokens`, (batch,), to `written` at `position`, (1,), and return the next token's logits."""
        x = (self._tokens[tokens].to(self._arithmetic.dtype) + self._positions[position]).unsqueeze(1)
        x -= x.mean(-1, keepdim=True)
        future = torch.arange(written.shape[-2], device=x.device).view(1, 1, 1, -1) > position
        mask = torch.where(future, -torch.inf, 0).to(written.dtype)
        for layer, own, cross in zip(self._layers, written, heard, strict=True):
            x = layer(x, position, mask, own, cross)
        return self._logits(x).squeeze(1)


class _DecoderLayer:
    def __init__(self, source: Any, arithmetic: Arithmetic) -> None:
        own, cross = source.self_attn, source.encoder_attn
        self._heads = own.num_heads
        self._attend = arithmetic.attend
        self._qkv = _reader(source.self_attn_layer_norm, own.q_proj, own.k_proj, own.v_proj, arithmetic=arithmetic)
        self._out = _writer(own.out_proj, arithmetic)
        self._cross_q = _reader(source.encoder_attn_layer_norm, cross.q_proj, arithmetic=arithmetic)
        self._cross_kv = arithmetic.linear(*_join(cross.k_proj, cross.v_proj, device=arithmetic.device))
        self._cross_out = _writer(cross.out_proj, arithmetic)
        self._up = _reader(source.final_layer_norm, source.fc1, arithmetic=arithmetic)
        self._down = _writer(source.fc2, arithmetic)

    def keys_and_values(self, states: Tensor) -> Tensor:
        return _split(self._cross_kv(states), 2, self._heads)

    def __call__(self, x: Tensor, position: Tensor, mask: Tensor, written: Tensor, heard: Tensor) -> Tensor:
        qkv = _split(self._qkv(x), 3, self._heads)
        written.index_copy_(3, position, qkv[1:].to(written.dtype))
        x += self._out(_merge(self._attend(qkv[0], written[0], written[1], mask)))
        query = _split(self._cross_q(x), 1, self._heads)[0]
        x += self._cross_out(_merge(self._attend(query, heard[0], heard[1])))
        x += self._down(F.gelu(self._up(x)))
        return x


def _split(x: Tensor, parts: int, heads: int) -> Tensor:
    """From (batch, time, parts * width) to (parts, batch, heads, time, size)."""
    return x.unflatten(-1, (parts, heads, -1)).permute(2, 0, 3, 1, 4)


def _merge(x: Tensor) -> Tensor:
    """From (batch, heads, time, size) to (batch, time, width)."""
    return x.transpose(1, 2).flatten(2)


def _join(*linears: nn.Linear, device: torch.device) -> tuple[Tensor, Tensor]:
    """The float32 weight and bias of one layer that does the work of several. Keys have no bias."""
    weight = torch.cat([linear.weight.to(device) for linear in linears])
    bias = torch.cat([torch.zeros_like(each.weight[:, 0]) if each.bias is None else each.bias for each in linears])
    return weight.float(), bias.to(device, torch.float32)


def _layer_norm(norm: nn.LayerNorm, arithmetic: Arithmetic) -> Callable[[Tensor], Tensor]:
    weight, bias = arithmetic.place(norm.weight), arithmetic.place(norm.bias)
    return partial(F.layer_norm, normalized_shape=weight.shape, weight=weight, bias=bias, eps=norm.eps)


def _reader(norm: nn.LayerNorm, *linears: nn.Linear, arithmetic: Arithmetic) -> Callable[[Tensor], Tensor]:
    """`norm` and then `linears`, for a centred stream."""
    weight, bias = _join(*linears, device=arithmetic.device)
    linear = arithmetic.linear(weight, bias + weight @ norm.bias.to(weight))
    gain, eps = arithmetic.place(norm.weight), norm.eps
    return lambda x: linear(F.rms_norm(x, gain.shape, gain, eps))


def _writer(linear: nn.Linear, arithmetic: Arithmetic) -> Callable[[Tensor], Tensor]:
    """`linear`, less the mean of its outputs."""
    weight, bias = _join(linear, device=arithmetic.device)
    return arithmetic.linear(weight - weight.mean(0), bias - bias.mean())
