"""Convolutions and their gradients by cuDNN."""

from collections.abc import Callable

import torch  # type: ignore[import-not-found, unused-ignore]


def cudnn(*settings: int) -> Callable[[], object]:
    """A graph of one call on each copy of the operands. The unknown is the output, x or the weight."""
    batch, channels, filters, side, taps, stride, groups, channels_first, wide, unknown, copies = settings
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    layout = torch.contiguous_format if channels_first else torch.channels_last
    output_side = (side + taps // 2 * 2 - taps) // stride + 1
    shapes = [
        (batch, filters, output_side, output_side),
        (batch, channels, side, side),
        (filters, channels // groups, taps, taps),
    ]
    geometry = ([stride] * 2, [taps // 2] * 2, [1, 1], False, [0, 0], groups)

    def random(shape: tuple[int, ...]) -> torch.Tensor:
        values = torch.rand(shape, device="cuda") * 2 - 1
        return values.to(torch.float32 if wide else torch.bfloat16, memory_format=layout).contiguous(
            memory_format=layout
        )

    def call(output: torch.Tensor, x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        if unknown == 0:
            return torch.ops.aten.convolution(x, weight, None, *geometry)
        mask = [unknown == 1, unknown == 2, False]
        return torch.ops.aten.convolution_backward(output, x, weight, None, *geometry, mask)[unknown - 1]

    operands = [[random(shape) for shape in shapes] for _ in range(copies)]
    result = call(*operands[0])
    with torch.backends.cudnn.flags(enabled=False):
        expected = call(*(tensor.double() for tensor in operands[0]))
    if not (result - expected).abs().max() <= 0.02 * expected.abs().max():
        raise ValueError("the convolution is wrong")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = [call(*tensors) for tensors in operands]

    def replay() -> object:
        graph.replay()
        return operands, results  # The graph does not keep its tensors alive.

    return replay
