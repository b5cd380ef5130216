"""A ruda kernel as a PyTorch op with a gradient, on PyTorch's own tensors and stream. It checks itself.

Usage: python3 snake.py build/lib/libsample_torch_op.so [DEVICE]
"""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import torch  # type: ignore[import-not-found, unused-ignore]

library = ctypes.CDLL(sys.argv[1])


def launch(name: str, a: float, *inputs: torch.Tensor) -> torch.Tensor:
    """Calls a function of kernels.cpp. Only an input that is not contiguous is copied."""
    x = inputs[0]
    if any((each.dtype, each.shape, each.device) != (torch.float32, x.shape, x.device) for each in inputs):
        raise TypeError(f"{name} takes float32 tensors of one shape and device")
    tensors = [*(each.contiguous() for each in inputs), x.new_empty(x.shape)]
    stream = torch.cuda.current_stream(x.device).cuda_stream if x.is_cuda else 0
    function = getattr(library, name)
    function.restype = ctypes.c_char_p
    pointers = (ctypes.c_void_p(each.data_ptr()) for each in tensors)
    count = ctypes.c_size_t(x.numel())
    if error := function(str(x.device).encode(), ctypes.c_void_p(stream), count, ctypes.c_float(a), *pointers):
        raise RuntimeError(error.decode())
    return tensors[-1]


def forward(x: torch.Tensor, a: float) -> torch.Tensor:
    return launch("snake_forward", a, x)


def backward(x: torch.Tensor, gradient: torch.Tensor, a: float) -> torch.Tensor:
    return launch("snake_backward", a, x, gradient)


def remember(ctx: Any, inputs: tuple[torch.Tensor, float], output: torch.Tensor) -> None:
    ctx.save_for_backward(inputs[0])
    ctx.a = inputs[1]


# To torch.compile each op is a closed box, of which it knows only the shape of the result.
snake = torch.library.custom_op("ruda_sample::snake", forward, mutates_args=())
snake_backward = torch.library.custom_op("ruda_sample::snake_backward", backward, mutates_args=())
for op in (snake, snake_backward):
    op.register_fake(lambda x, *_: x.new_empty(x.shape))
snake.register_autograd(lambda ctx, dy: (snake_backward(*ctx.saved_tensors, dy, ctx.a), None), setup_context=remember)

Model = Callable[[torch.Tensor], torch.Tensor]


def ours(x: torch.Tensor) -> torch.Tensor:
    return snake(x.t() * 2 + 1, 1.5).tanh()


def plain(x: torch.Tensor) -> torch.Tensor:
    inner = x.t() * 2 + 1
    return (inner + (1.5 * inner).sin() ** 2 / 1.5).tanh()


def with_gradient(model: Model, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    leaf = x.detach().requires_grad_()
    y = model(leaf)
    return y.detach(), torch.autograd.grad(y.square().sum(), leaf)[0]


def check(how: str, got: tuple[torch.Tensor, torch.Tensor], x: torch.Tensor) -> None:
    torch.testing.assert_close(got, with_gradient(plain, x), atol=1e-5, rtol=1e-4)
    print(f"{how}: the value and the gradient are PyTorch's")


def main(device: str) -> None:
    x = torch.randn(1001, 37, device=device)
    torch.library.opcheck(snake, (x.clone().requires_grad_(), 1.5))
    check("eager", with_gradient(ours, x), x)
    # On a GPU the ops on both sides of ours become Triton's kernels, so two LLVMs share this process.
    compiled = torch.compile(ours, fullgraph=True)
    check("compiled", with_gradient(compiled, x), x)
    if not x.is_cuda:
        return
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = with_gradient(compiled, x)
    for _ in range(2):
        x.normal_()
        graph.replay()
        check("replayed", replayed, x)


if __name__ == "__main__":
    main(sys.argv[2] if len(sys.argv) > 2 else "cuda" if torch.cuda.is_available() else "cpu")
