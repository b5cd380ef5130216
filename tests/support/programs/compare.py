"""Holds the results that support/pytorch.cpp wrote against PyTorch's. Usage: compare.py FOLDER.

Each line of FOLDER/lines has a kind, a name or an expression, a type and a shape. FOLDER/numbers has their elements.
"""

import json
import math
import sys
from pathlib import Path
from typing import Any

import torch  # type: ignore[import-not-found, unused-ignore]

# Errors count against the largest element, or against 1.
TOLERANCES = {"f64": 1e-10, "f32": 2e-5, "f16": 3e-3, "bf16": 2e-2}


def visible(queries: int, keys: int, shift: int, before: int, after: int) -> torch.Tensor:
    """The mask of a window around each query, whose position is its index plus `shift`."""
    distance = torch.arange(keys) - (torch.arange(queries)[:, None] + shift)
    return (distance >= -before) & (distance <= after)


def rotated(x: torch.Tensor, size: int, interleaved: bool, offset: int) -> torch.Tensor:
    """A rotary embedding, as a product of complex numbers."""
    frequencies = 10000 ** (-torch.arange(0, size, 2, dtype=x.dtype) / size)
    turns = torch.exp(1j * (torch.arange(x.shape[2])[:, None] + offset) * frequencies)
    head = x[..., :size]
    pairs = torch.complex(*((head[..., ::2], head[..., 1::2]) if interleaved else head.chunk(2, -1))) * turns
    head = torch.stack((pairs.real, pairs.imag), -1 if interleaved else -2).flatten(-2)
    return torch.cat((head, x[..., size:]), -1)


def difference(ours: torch.Tensor, wanted: torch.Tensor, tolerance: float) -> str | None:
    if ours.shape != wanted.shape:
        return f"has the shape {list(ours.shape)}, not {list(wanted.shape)}"
    ours, wanted = ours.double().flatten(), wanted.detach().double().flatten()
    largest = max([1.0, *wanted[wanted.isfinite()].abs().tolist()])
    wrong = (~torch.isclose(ours, wanted, rtol=0, atol=tolerance * largest, equal_nan=True)).nonzero().flatten()
    if len(wrong) == 0:
        return None
    first = int(wrong[0])
    return f"has {len(wrong)} of {len(ours)} wrong; element {first} is {ours[first]:.8g}, not {wanted[first]:.8g}"


def main(folder: Path) -> int:
    numbers = torch.frombuffer(bytearray((folder / "numbers").read_bytes()), dtype=torch.float64)
    helpers = {"torch": torch, "F": torch.nn.functional, "visible": visible, "rotated": rotated}
    inputs: dict[str, Any] = {}
    described: list[str] = []
    scope: dict[str, Any] = {}
    case, tolerance, checks, failures = "", 0.0, 0, 0
    for line in (folder / "lines").read_text().splitlines():
        kind, text, dtype, sizes = line.split("\t")
        shape = json.loads(sizes)
        tensor, numbers = numbers[: math.prod(shape)].reshape(shape).clone(), numbers[math.prod(shape) :]
        if kind == "input":
            is_float = dtype in TOLERANCES
            inputs[text] = tensor.requires_grad_() if is_float else tensor.bool() if dtype == "bool" else tensor.long()
            tolerance = max(tolerance if described else 0, TOLERANCES.get(dtype, 0))
            described.append(f"{text} {dtype}{sizes}")
            continue
        if kind == "given":
            given = tensor
            continue
        if kind == "case":
            scope, case = helpers | inputs, f"{text} on {', '.join(described)}"
            inputs, described = {}, []
        checks += 1
        try:
            if kind == "case":
                wanted = scope["result"] = eval(text, scope)
            elif kind == "gradient":
                (wanted,) = torch.autograd.grad(scope["result"], scope[text], given, retain_graph=True)
            else:
                wanted = eval(text, scope)
            problem = difference(tensor, wanted, tolerance if dtype in TOLERANCES else 0)
        except (RuntimeError, ValueError, KeyError) as error:
            problem = f"is refused by PyTorch: {error}"
        if problem:
            failures += 1
            print(f"{case}: the {'result' if kind == 'case' else f'{kind} {text}'} {problem}")
    print(f"{checks - failures} of {checks} agree with PyTorch {torch.__version__}")
    return 1 if failures or not checks else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
