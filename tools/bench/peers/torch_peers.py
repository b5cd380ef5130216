"""Runs the peers in pytorch/.

Each takes a row's sizes, checks its result, and returns the call to time, or the milliseconds of what runs only once.
"""

import functools
import importlib
from collections.abc import Callable

import torch  # type: ignore[import-not-found, unused-ignore]

Call = Callable[[], object]


@functools.lru_cache(maxsize=1)
def prepared(name: str, arguments: tuple[int, ...]) -> Call | float:
    torch.compiler.reset()
    torch.cuda.empty_cache()
    module, function = name.split(".")
    call: Call | float = getattr(importlib.import_module(f"peers.pytorch.{module}"), function)(*arguments)
    return call


def time_round(name: str, arguments: list[int], calls: int) -> float:
    """The device's milliseconds for one call, in a round like those of harness/timing.hpp."""
    call = prepared(name, tuple(arguments))
    if isinstance(call, float):
        return call
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    call()
    start.record()
    for _ in range(calls):
        call()
    stop.record()
    torch.cuda.synchronize()
    return float(start.elapsed_time(stop)) / calls
