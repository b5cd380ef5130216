"""PyTorch's side of rows/sort_sweep.cpp, which has an op of each name."""

import functools
from collections.abc import Callable

import torch  # type: ignore[import-not-found, unused-ignore]

Op = Callable[[torch.Tensor, int], object]

OPS: dict[str, Op] = {
    "sort": lambda x, _: x.sort(stable=True),
    "sort_columns": lambda x, _: x.sort(dim=0, stable=True),
    "top_k": lambda x, k: x.topk(k),
    "permutation": lambda x, _: torch.randperm(x.numel(), device="cuda"),
    "categorical": lambda x, k: torch.multinomial(x, k, replacement=True),
    "integers": lambda x, k: torch.randint(k, x.shape, device="cuda"),
    "bernoulli": lambda x, _: torch.empty_like(x, dtype=torch.bool).bernoulli_(0.5),
}
DTYPES = {2: torch.bfloat16, 4: torch.float32, 8: torch.float64}


def make(op: Op, rows: int, length: int, k: int, key_bytes: int, copies: int) -> Callable[[], object]:
    """One call of the op on each copy of its operand."""
    operands = torch.rand(copies, rows, length, device="cuda", dtype=DTYPES[key_bytes])
    op(operands[0], k)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = [op(x, k) for x in operands]

    def replay() -> object:
        graph.replay()
        return operands, results  # The graph does not keep its tensors alive.

    return replay


globals().update({name: functools.partial(make, op) for name, op in OPS.items()})
