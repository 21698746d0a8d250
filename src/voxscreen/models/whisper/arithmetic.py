"""The two operations that Whisper spends its time in, in the forms that suit each kind of hardware."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

Linear = Callable[[Tensor], Tensor]

_ZERO = 128  # in uint8
_FRAMES_IN_CACHE = 100


class Arithmetic:
    """PyTorch's own kernels in one floating-point type."""

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device = device
        self.dtype = self.attention_dtype = dtype

    def place(self, weight: Tensor) -> Tensor:
        """Copy `weight` to where it is used, so that nothing keeps the checkpoint in memory."""
        return weight.detach().to(self.device, self.dtype, copy=True)

    def compact(self, weight: Tensor, bias: Tensor) -> dict[str, Tensor]:
        """A layer in the form in which it is kept."""
        return {"weight": self.place(weight), "bias": self.place(bias)}

    def linear(self, kept: Callable[[str], Tensor]) -> Linear:
        """`kept` gives each tensor of `compact` by its name."""
        return partial(F.linear, weight=kept("weight"), bias=kept("bias"))

    def attend(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
        """All are (batch, heads, time, size). `mask` is added to the scores."""
        return F.scaled_dot_product_attention(query, key, value, mask)


class CudaArithmetic(Arithmetic):
    """Float16, with the same answer each time.

    For a single query PyTorch may pick a cuDNN kernel that is faster, but whose rounding varies from run to
    run. A recording would then not always get the same words.
    """

    def __init__(self) -> None:
        super().__init__(torch.device("cuda"), torch.float16)

    @staticmethod
    def is_supported() -> bool:
        return torch.cuda.get_device_capability() >= (8, 0)  # as flash attention needs

    def attend(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
        if query.shape[-2] > 1:
            return super().attend(query, key, value, mask)
        if mask is not None:  # flash attention takes none, so ask twice
            return super().attend(query.expand(-1, -1, 2, -1), key, value, mask)[:, :, :1]
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            return super().attend(query, key, value)


class Int8Arithmetic(Arithmetic):
    """Products in int8 and attention in bfloat16, for a CPU with instructions for both.

    Each frame has its own scale, so no window affects another.
    """

    def __init__(self) -> None:
        super().__init__(torch.device("cpu"), torch.float32)
        self.attention_dtype = torch.bfloat16

    @staticmethod
    def is_supported() -> bool:
        capabilities = torch.cpu.get_capabilities()
        has_amx = capabilities.get("amx_int8")  # with it, CTranslate2 is nearly as fast
        return bool(capabilities.get("avx512_vnni") and capabilities.get("avx512_bf16") and not has_amx)

    def compact(self, weight: Tensor, bias: Tensor) -> dict[str, Tensor]:
        scales = _scales(weight)
        return {
            "weight": (weight / scales).round_().to(torch.int8),
            "scales": scales.flatten(),
            "bias": self.place(bias),
        }

    def linear(self, kept: Callable[[str], Tensor]) -> Linear:
        packed, bias = torch.ops.onednn.qlinear_prepack(kept("weight"), None), kept("bias")
        weights = (packed, kept("scales"), torch.zeros(len(bias), dtype=torch.long))

        def apply(x: Tensor) -> Tensor:
            # oneDNN takes one scale for all of x, so the frames' own are applied around it.
            scales = _scales(x)
            y = torch.ops.onednn.qlinear_pointwise(
                _unsigned(x, scales), 1.0, _ZERO, *weights, None, 1.0, 0, torch.float32, "none", [], ""
            )
            return torch.addcmul(bias, y, scales, out=y)

        return apply

    def attend(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
        query, key, value = (x.to(torch.bfloat16, memory_format=torch.contiguous_format) for x in (query, key, value))
        return _attend_by_heads(query, key, value, mask)


def _attend_by_heads(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    """Plain products on a head for each thread stay in the cache. The fused kernel takes twice as long."""
    q, k, v = (x.flatten(0, 1) for x in (query * query.shape[-1] ** -0.5, key, value))
    heads = torch.get_num_threads() if q.shape[1] > 1 else len(q)
    out = torch.empty_like(q)
    for qs, ks, vs, outs in zip(*(x.split(heads) for x in (q, k, v, out)), strict=True):
        scores = qs @ ks.mT
        if mask is not None:
            scores += mask[0]
        torch.bmm(torch.softmax(scores, -1, out=scores), vs, out=outs)
    return out.view(query.shape)


def _scales(rows: Tensor) -> Tensor:
    """The value of one int8 step in each row."""
    peaks = torch.maximum(rows.amax(-1, keepdim=True), -rows.amin(-1, keepdim=True))
    return peaks.float().clamp_(min=1e-12) / 127


def _unsigned(x: Tensor, scales: Tensor) -> Tensor:
    """Quantise (batch, time, width) to uint8: on signed input oneDNN can be a thousand times slower."""
    steps = torch.empty(x.shape, dtype=torch.uint8)
    for rows, row_scales, out in zip(*(t.split(_FRAMES_IN_CACHE, 1) for t in (x, scales, steps)), strict=True):
        out.copy_((rows / row_scales).add_(_ZERO + 0.5))  # the cast rounds down
    return steps
