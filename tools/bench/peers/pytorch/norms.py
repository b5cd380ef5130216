"""PyTorch's side of rows/norms.cpp, which has an op of each name."""

import functools
from collections.abc import Callable

import torch  # type: ignore[import-not-found, unused-ignore]

Tensors = tuple[torch.Tensor, ...]
Op = Callable[..., Tensors]
CHANNELS = 256
GROUPS = 32

functional = torch.nn.functional


def random(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.empty(shape, device="cuda", dtype=dtype).uniform_(-1, 1)


def images(count: int, pixels: int, last: int) -> Tensors:
    x = random(count, CHANNELS, pixels, 1)
    return (x.contiguous(memory_format=torch.channels_last) if last else x), random(CHANNELS), random(CHANNELS)


def with_statistics(rows: int, length: int, _: int) -> Tensors:
    x, weight, bias = random(rows, length), random(length, dtype=torch.float32), random(length, dtype=torch.float32)
    statistics = torch.native_layer_norm(x.float(), [length], weight, bias, 1e-5)[1:]
    return random(rows, length), random(rows, length), x, *statistics, weight, bias


def add_and_normalize(x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> Tensors:
    total = x + residual
    output, mean, inverse_deviation = torch.native_layer_norm(total.float(), x.shape[1:], weight, bias, 1e-5)
    return output.to(x.dtype), total, mean, inverse_deviation


def normalize_backward(given: torch.Tensor, later: torch.Tensor, x: torch.Tensor, *kept: torch.Tensor) -> Tensors:
    backward = torch.ops.aten.native_layer_norm_backward
    gradient, of_weight, of_bias = backward(given.float(), x.float(), x.shape[1:], *kept, [True] * 3)
    return (gradient + later).to(x.dtype), of_weight, of_bias


def loss_and_gradient(logits: torch.Tensor, labels: torch.Tensor) -> Tensors:
    return tuple(torch.func.grad_and_value(lambda x: functional.cross_entropy(x.float(), labels))(logits))


OPS: dict[str, tuple[Op, Op]] = {
    "softmax": (lambda m, n, _: (random(m, n),), lambda x: (x.softmax(1),)),
    "layer_norm": (
        lambda m, n, _: (random(m, n), random(n), random(n)),
        lambda x, weight, bias: (functional.layer_norm(x, x.shape[1:], weight, bias),),
    ),
    "rms_norm": (
        lambda m, n, _: (random(m, n), random(n)),
        lambda x, weight: (functional.rms_norm(x, x.shape[1:], weight, 1e-5),),
    ),
    "layer_norm_residual": (
        lambda m, n, _: (random(m, n), random(m, n), random(n).float(), random(n).float()),
        add_and_normalize,
    ),
    "layer_norm_backward": (with_statistics, normalize_backward),
    "batch_norm": (
        images,
        lambda x, weight, bias: (functional.batch_norm(x, None, None, weight.float(), bias.float(), True),),
    ),
    "group_norm": (images, lambda x, weight, bias: (functional.group_norm(x, GROUPS, weight, bias),)),
    "cross_entropy": (lambda m, n, _: (random(m, n), torch.randint(n, (m,), device="cuda")), loss_and_gradient),
}


def make(
    operands_of: Op, op: Op, m: int, n: int, last: int, copies: int, calls: int, compiled: int
) -> Callable[[], object]:
    """Calls of the op on each copy of its operands in turn."""
    operands = [operands_of(m, n, last) for _ in range(copies)]
    expected = op(*operands[0])
    if compiled:
        op = torch.compile(op, dynamic=False, mode="max-autotune-no-cudagraphs" if compiled == 1 else "default")
        for got, wanted in zip(op(*operands[0]), expected, strict=True):
            if not (got - wanted).abs().max() <= 0.02 * wanted.abs().max():
                raise ValueError("the compiled op is wrong")
    graph = torch.cuda.CUDAGraph()
    results: dict[int, Tensors] = {}
    with torch.cuda.graph(graph):
        for call in range(calls):
            results[call % copies] = op(*operands[call % copies])

    def replay() -> object:
        graph.replay()
        return operands, results  # The graph does not keep its tensors alive.

    return replay


globals().update({name: functools.partial(make, *op) for name, op in OPS.items()})
