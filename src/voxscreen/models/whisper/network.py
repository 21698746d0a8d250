"""Whisper's encoder and one step of its decoder, for inference alone."""

from functools import partial
from itertools import count, takewhile

import torch
import torch.nn.functional as F
from torch import Tensor

from voxscreen.models.whisper.arithmetic import Arithmetic, Linear
from voxscreen.models.whisper.weights import Weights

_EPSILON = 1e-5  # LayerNorm's own, which every Whisper has


class _Part:
    """The weights under one name."""

    def __init__(self, weights: Weights, name: str, arithmetic: Arithmetic) -> None:
        self._weights, self._name, self.arithmetic = weights, name, arithmetic

    def __getitem__(self, name: str) -> Tensor:
        return self._weights[f"{self._name}.{name}"]

    def layers(self) -> list["_Part"]:
        names = takewhile(lambda name: f"{name}.up.bias" in self._weights, (f"{self._name}.{n}" for n in count()))
        return [_Part(self._weights, name, self.arithmetic) for name in names]

    def linear(self, name: str) -> Linear:
        return self.arithmetic.linear(lambda part: self[f"{name}.{part}"])

    def layer_norm(self, name: str) -> Linear:
        weight, bias = self[f"{name}.weight"], self[f"{name}.bias"]
        return partial(F.layer_norm, normalized_shape=weight.shape, weight=weight, bias=bias)

    def reader(self, name: str) -> Linear:
        """A norm and then a product, for a centred stream."""
        linear, gain = self.linear(name), self[f"{name}.gain"]
        return lambda x: linear(F.rms_norm(x, gain.shape, gain, _EPSILON))


class Encoder:
    """From log-mel, (batch, n_mels, 3000), to states, (batch, 1500, width)."""

    def __init__(self, weights: Weights, heads: int, arithmetic: Arithmetic) -> None:
        own = _Part(weights, "encoder", arithmetic)
        self._convolutions = [
            partial(F.conv1d, weight=own[f"conv{n}.weight"], bias=own[f"conv{n}.bias"], stride=n, padding=1)
            for n in (1, 2)
        ]
        self._positions = own["positions"]
        self._layers = [_EncoderLayer(layer, heads) for layer in own.layers()]
        self._norm = own.layer_norm("norm")

    def __call__(self, mels: Tensor) -> Tensor:
        x = mels.to(self._positions.dtype)
        for convolution in self._convolutions:
            x = F.gelu(convolution(x))
        x = x.mT.contiguous() + self._positions
        for layer in self._layers:
            x = layer(x)
        return self._norm(x)


class _EncoderLayer:
    def __init__(self, own: _Part, heads: int) -> None:
        self._heads = heads
        self._attend = own.arithmetic.attend
        self._attention_norm, self._mlp_norm = own.layer_norm("attention_norm"), own.layer_norm("mlp_norm")
        self._qkv, self._out, self._up, self._down = map(own.linear, ("qkv", "out", "up", "down"))

    def __call__(self, x: Tensor) -> Tensor:
        qkv = _split(self._qkv(self._attention_norm(x)), 3, self._heads)
        x += self._out(_merge(self._attend(*qkv)))
        x += self._down(torch.ops.aten.gelu_(self._up(self._mlp_norm(x))))
        return x


class Decoder:
    """One token a step. Every tensor keeps its shape and address from step to step, as a CUDA graph needs."""

    def __init__(self, weights: Weights, heads: int, arithmetic: Arithmetic) -> None:
        own = _Part(weights, "decoder", arithmetic)
        self._arithmetic, self._heads = arithmetic, heads
        self._tokens, self._positions = own["tokens"], own["positions"]
        self._layers = [_DecoderLayer(layer, heads) for layer in own.layers()]
        self._logits = own.reader("logits")

    def allocate(self, batch: int, length: int) -> Tensor:
        """Room for keys and values: (layers, 2, batch, heads, length, size)."""
        shape = (len(self._layers), 2, batch, self._heads, length, self._tokens.shape[1] // self._heads)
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
    def __init__(self, own: _Part, heads: int) -> None:
        self._heads = heads
        self._attend = own.arithmetic.attend
        self._qkv, self._cross_q, self._up = map(own.reader, ("qkv", "cross_q", "up"))
        self._out, self._cross_kv, self._cross_out, self._down = map(
            own.linear, ("out", "cross_kv", "cross_out", "down")
        )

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
