"""PyTorch's side of rows/matrix_ops.cpp, which has an op of each name."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch  # type: ignore[import-not-found, unused-ignore]


@dataclass
class Operands:
    x: torch.Tensor
    halves: torch.Tensor
    index: torch.Tensor

    @staticmethod
    def random(side: int) -> "Operands":
        x = torch.rand(side, side, device="cuda") * 2 - 1
        return Operands(x, x.bfloat16(), torch.randint(side, x.shape, device="cuda"))


Op = Callable[[Operands], torch.Tensor]


def deterministic(op: Op) -> Op:
    def call(of: Operands) -> torch.Tensor:
        torch.utils.deterministic.fill_uninitialized_memory = False
        torch.use_deterministic_algorithms(True)
        try:
            return op(of)
        finally:
            torch.use_deterministic_algorithms(False)

    return call


OPS: dict[str, Op] = {
    "sum": lambda of: of.x.sum(),
    "sum_axis0": lambda of: of.x.sum(0),
    "sum_axis1": lambda of: of.x.sum(1),
    "sum_narrow_axis0": lambda of: of.x.view(-1, 4).sum(0),
    "sum_narrow_axis1": lambda of: of.x.view(-1, 4).sum(1),
    "sum_halves_axis0": lambda of: of.halves.sum(0, dtype=torch.float32),
    "sum_halves_axis1": lambda of: of.halves.sum(1, dtype=torch.float32),
    "mean_channels": lambda of: of.x.view(len(of.x), 2, -1).mean((0, 2)),
    "variance_axis0": lambda of: of.x.var(0, correction=0),
    "variance_axis1": lambda of: of.x.var(1, correction=0),
    "max": lambda of: of.x.max(),
    "argmax_axis0": lambda of: of.x.argmax(0),
    "argmax_axis1": lambda of: of.x.argmax(1),
    "fill": lambda of: torch.full_like(of.x, 3),
    "convert": lambda of: of.halves.float(),
    "add_row": lambda of: of.x + of.x[0],
    "clamp": lambda of: of.x.clamp(0, 0.5),
    "transpose": lambda of: of.x.t().contiguous(),
    "transpose_halves": lambda of: of.halves.t().contiguous(),
    "gather": lambda of: of.x.gather(1, of.index),
    "index_select": lambda of: of.x.index_select(0, of.index[0]),
    "scatter_add": lambda of: torch.zeros_like(of.x).scatter_add_(1, of.index, of.x),
    "index_add": lambda of: torch.zeros_like(of.x).index_add_(0, of.index[0], of.x),
    "concatenate": lambda of: torch.cat(of.x.chunk(4)[::-1], 1),
    "pad": lambda of: torch.nn.functional.pad(of.x, (1, 1, 1, 1)),
    "flip": lambda of: of.x.flip(1),
    "repeat": lambda of: of.x.repeat_interleave(2, 1),
}
OPS |= {f"{name}_deterministic": deterministic(OPS[name]) for name in ("scatter_add", "index_add")}


def make(op: Op, side: int, copies: int, compiled: int) -> Callable[[], object]:
    """One call of the op on each copy of its operands."""
    operands = [Operands.random(side) for _ in range(copies)]
    expected = op(operands[0])
    if compiled:
        op = torch.compile(op, dynamic=False, mode="max-autotune-no-cudagraphs")
        if not (op(operands[0]) - expected).abs().max() <= 1e-5 * expected.abs().max():
            raise ValueError("the compiled op is wrong")
    if copies == 1:
        return lambda: op(operands[0])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = [op(of) for of in operands]

    def replay() -> object:
        graph.replay()
        return operands, results  # The graph does not keep its tensors alive.

    return replay


globals().update({name: functools.partial(make, op) for name, op in OPS.items()})
