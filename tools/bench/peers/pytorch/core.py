"""The peers of the core rows."""

from collections.abc import Callable

import torch  # type: ignore[import-not-found, unused-ignore]


def transpose(rows: int, columns: int) -> Callable[[], object]:
    x = torch.rand(rows, columns, device="cuda") * 2 - 1
    compiled = torch.compile(lambda m: m.t().contiguous(), dynamic=False, mode="max-autotune-no-cudagraphs")
    result = compiled(x)
    if not (result.is_contiguous() and torch.equal(result, x.t())):
        raise ValueError("the transpose is wrong")
    return lambda: compiled(x)
