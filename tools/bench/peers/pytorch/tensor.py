"""The peers of the tensor rows."""

from collections.abc import Callable

import torch  # type: ignore[import-not-found, unused-ignore]


def compiled(function: Callable[..., torch.Tensor], *operands: torch.Tensor) -> Callable[[], object]:
    fused = torch.compile(function, dynamic=False, mode="max-autotune-no-cudagraphs")
    if not torch.allclose(fused(*operands), function(*operands), atol=1e-4):
        raise ValueError("the compiled function is wrong")
    return lambda: fused(*operands)


def chain(count: int) -> Callable[[], object]:
    operands = (torch.rand(count, device="cuda") * 2 - 1 for _ in range(2))
    return compiled(lambda x, y: torch.tanh(x * y + 1) * torch.sigmoid(x) - y, *operands)


def layer_norm(rows: int, columns: int) -> Callable[[], object]:
    def plain(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        centred = x - x.mean(-1, keepdim=True)
        return centred * torch.rsqrt((centred * centred).mean(-1, keepdim=True) + 1e-5) * weight

    return compiled(plain, torch.rand(rows, columns, device="cuda"), torch.rand(columns, device="cuda"))


def adds(count: int, calls: int) -> Callable[[], object]:
    x, y = (torch.rand(count, device="cuda") for _ in range(2))

    def call() -> None:
        for _ in range(calls):
            x + y

    return call
