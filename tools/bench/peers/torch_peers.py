"""Peers that PyTorch runs. Each maker takes a row's sizes, checks its result, and returns the call to time."""

import functools
from collections.abc import Callable

import torch  # type: ignore[import-not-found, unused-ignore]

from . import torch_prim

Call = Callable[[], object]


def transpose(rows: int, columns: int) -> Call:
    x = torch.rand(rows, columns, device="cuda") * 2 - 1
    compiled = torch.compile(lambda m: m.t().contiguous(), dynamic=False, mode="max-autotune-no-cudagraphs")
    result = compiled(x)
    if not (result.is_contiguous() and torch.equal(result, x.t())):
        raise ValueError("the transpose is wrong")
    return lambda: compiled(x)


MAKERS: dict[str, Callable[..., Call]] = {"transpose": transpose}


@functools.lru_cache(maxsize=1)
def prepared(name: str, arguments: tuple[int, ...]) -> Call:
    torch.compiler.reset()
    torch.cuda.empty_cache()
    return (MAKERS | torch_prim.MAKERS)[name](*arguments)


def time_round(name: str, arguments: list[int], calls: int) -> float:
    """The device's milliseconds for one call, in a round like those of harness/timing.hpp."""
    call = prepared(name, tuple(arguments))
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    call()
    start.record()
    for _ in range(calls):
        call()
    stop.record()
    torch.cuda.synchronize()
    return float(start.elapsed_time(stop)) / calls
