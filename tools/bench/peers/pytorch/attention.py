"""Attention by cuDNN."""

import functools
from collections.abc import Callable

import torch  # type: ignore[import-not-found, unused-ignore]


def cudnn(batch: int, heads: int, length: int, size: int, causal: int, backward: int) -> Callable[[], object]:
    q, k, v, gradient = (
        torch.rand(batch, heads, length, size, device="cuda").mul(2).sub(1).bfloat16() for _ in range(4)
    )
    attend = functools.partial(torch.nn.functional.scaled_dot_product_attention, is_causal=bool(causal))
    expected = attend(*(x[:1, :1].double() for x in (q, k, v)))

    def forward() -> torch.Tensor:
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.CUDNN_ATTENTION):
            return attend(q, k, v)

    for x in (q, k, v):
        x.requires_grad_(bool(backward))
    output = forward()
    if not (output[:1, :1] - expected).abs().max() <= 0.02 * expected.abs().max():
        raise ValueError("the attention is wrong")
    return (lambda: torch.autograd.grad(output, (q, k, v), gradient, retain_graph=True)) if backward else forward
