"""PyTorch's side of rows/layers.cpp, which has an op of each name."""

import functools
from collections.abc import Callable

import torch  # type: ignore[import-not-found, unused-ignore]

functional = torch.nn.functional
Call = Callable[[], object]
Op = Callable[[torch.Tensor], torch.Tensor]


def numbers(*shape: int) -> torch.Tensor:
    return torch.empty(shape, device="cuda", dtype=torch.bfloat16).uniform_(-1, 1)


def matrix(batch: int) -> torch.Tensor:
    return numbers(batch * 256, 4096)


def backward(op: Op, x: torch.Tensor) -> Call:
    output = op(x.requires_grad_())
    given = torch.rand_like(output)
    return lambda: torch.autograd.grad(output, x, given, retain_graph=True)


def gelu(batch: int) -> Call:
    return functools.partial(functional.gelu, matrix(batch))


def gelu_backward(batch: int) -> Call:
    return backward(functional.gelu, matrix(batch))


def swiglu(batch: int) -> Call:
    gate, x = matrix(batch), matrix(batch)
    return lambda: functional.silu(gate) * x


def dropout(batch: int) -> Call:
    return functools.partial(functional.dropout, matrix(batch), 0.1)


def rotary(batch: int) -> Call:
    x, cosines, sines = numbers(batch, 256, 32, 128).transpose(1, 2), numbers(256, 128), numbers(256, 128)
    return lambda: x * cosines + torch.cat((-x[..., 64:], x[..., :64]), -1) * sines


def embedding(batch: int) -> Call:
    indices = torch.randint(8192, (batch * 1024,), device="cuda")
    return functools.partial(functional.embedding, indices, numbers(8192, 768))


def embedding_backward(batch: int) -> Call:
    indices = torch.randint(393, (batch, 128), device="cuda") + 393 * torch.arange(batch, device="cuda")[:, None]
    return backward(functools.partial(functional.embedding, indices), numbers(393 * batch, 768))


def mixture(batch: int) -> Call:
    logits, x = numbers(batch * 64, 64), numbers(batch * 64, 4096)

    def call() -> object:
        weights, experts = logits.softmax(1).topk(4)
        slots = experts.flatten().argsort(stable=True)
        rows = x.index_select(0, slots // 4)
        by_token = rows.index_select(0, slots.argsort()).view(len(x), 4, -1)
        return torch.histc(experts, 64, 0, 63), weights[:, None] @ by_token

    return call


def on_images(name: str, has_channels_last: bool, batch: int) -> Call:
    grid = numbers(batch, 112, 112, 2)
    ops: dict[str, tuple[int, Op]] = {
        "max_pool": (112, lambda x: functional.max_pool2d(x, 3, 2, 1)),
        "average_pool": (112, lambda x: functional.avg_pool2d(x, 2)),
        "bilinear": (56, lambda x: functional.interpolate(x, scale_factor=2, mode="bilinear")),
        "grid_sample": (56, lambda x: functional.grid_sample(x, grid, align_corners=False)),
    }
    side, op = ops[name.removesuffix("_backward")]
    x = numbers(batch, side, side, 64).permute(0, 3, 1, 2) if has_channels_last else numbers(batch, 64, side, side)
    return backward(op, x) if name.endswith("_backward") else functools.partial(op, x)


globals().update(
    {
        name + suffix: functools.partial(on_images, name, bool(suffix))
        for name in ("max_pool", "max_pool_backward", "average_pool", "bilinear", "bilinear_backward", "grid_sample")
        for suffix in ("", "_last")
    }
)
