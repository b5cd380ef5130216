"""PyTorch's side of rows/models.cpp: GPT-2 with 124 million parameters. As a program, it takes one training step."""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch  # type: ignore[import-not-found, unused-ignore]

Weights = dict[str, torch.Tensor]
Attend = Callable[[int, torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]
VOCABULARY, PADDED_VOCABULARY, POSITIONS, SIZE, LAYERS, HEADS = 50257, 50304, 1024, 768, 12, 12

functional = torch.nn.functional
scratch = tempfile.TemporaryDirectory(prefix="ruda-peer-")


def new_weights(vocabulary: int, dtype: torch.dtype) -> Weights:
    matrices = {"wte": (vocabulary, SIZE), "wpe": (POSITIONS, SIZE)}
    norms = ["ln_f"]
    for layer in range(LAYERS):
        matrices |= {f"{layer}.qkv": (3 * SIZE, SIZE), f"{layer}.out": (SIZE, SIZE)}
        matrices |= {f"{layer}.up": (4 * SIZE, SIZE), f"{layer}.down": (SIZE, 4 * SIZE)}
        norms += [f"{layer}.ln_1", f"{layer}.ln_2"]
    weights = {name: torch.randn(shape, device="cuda") * 0.02 for name, shape in matrices.items()}
    weights |= {name: torch.ones(SIZE, device="cuda") for name in norms}
    weights |= {f"{name}.bias": torch.zeros(len(w), device="cuda") for name, w in weights.items() if name[0] != "w"}
    return {name: weight.to(dtype) for name, weight in weights.items()}


def logits_of(weights: Weights, tokens: torch.Tensor, first: int, attend: Attend) -> torch.Tensor:
    def linear(name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.linear(x, weights[name], weights[f"{name}.bias"])

    def norm(name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, (SIZE,), weights[name], weights[f"{name}.bias"])

    batch, length = tokens.shape
    x = functional.embedding(tokens, weights["wte"]) + weights["wpe"][first : first + length]
    for layer in range(LAYERS):
        parts = linear(f"{layer}.qkv", norm(f"{layer}.ln_1", x)).split(SIZE, dim=2)
        q, k, v = (part.view(batch, length, HEADS, -1).transpose(1, 2) for part in parts)
        x = x + linear(f"{layer}.out", attend(layer, q, k, v).transpose(1, 2).flatten(2))
        hidden = linear(f"{layer}.up", norm(f"{layer}.ln_2", x))
        x = x + linear(f"{layer}.down", functional.gelu(hidden, approximate="tanh"))
    return functional.linear(norm("ln_f", x), weights["wte"])


def causal(_: int, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def train(batch: int, length: int) -> Callable[[], object]:
    weights = {name: weight.requires_grad_() for name, weight in new_weights(PADDED_VOCABULARY, torch.float32).items()}
    optimiser = torch.optim.AdamW(weights.values(), 1e-4, (0.9, 0.95), weight_decay=0.1, fused=True)
    tokens = torch.randint(VOCABULARY, (batch, length), device="cuda")
    labels = tokens.roll(-1, 1).flatten()
    loss_of = torch.compile(
        lambda: functional.cross_entropy(logits_of(weights, tokens, 0, causal).flatten(0, 1), labels), dynamic=False
    )

    def step() -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16):
            loss = loss_of()
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return loss

    if not abs(step().item() / math.log(PADDED_VOCABULARY) - 1) < 0.03:
        raise ValueError("the first loss is not that of guessing")
    return step


def first_step(batch: int, length: int) -> float:
    """A new process with empty caches. They then become this one's, so that `train` need not compile again."""
    caches = Path(tempfile.mkdtemp(dir=scratch.name))
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=str(caches / "inductor"), TRITON_CACHE_DIR=str(caches / "triton"))
    command = [sys.executable, __file__, str(batch), str(length)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env={**os.environ, "CUDA_CACHE_DISABLE": "1"}) as child:
        if not child.stdout or not child.stdout.readline():
            raise RuntimeError("the first step failed")
        return (time.perf_counter() - start) * 1000


def decode(batch: int, cached: int) -> Callable[[], object]:
    weights = new_weights(VOCABULARY, torch.bfloat16)
    cache = torch.zeros(LAYERS, 2, batch, HEADS, POSITIONS, SIZE // HEADS, device="cuda", dtype=torch.bfloat16)
    tokens = torch.randint(VOCABULARY, (batch, cached + 1), device="cuda")

    def remember(layer: int, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        cache[layer, :, :, :, : cached + 1] = torch.stack((k, v))
        return causal(layer, q, k, v)

    def recall(layer: int, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        keys, values = cache[layer, :, :, :, : cached + 1]
        keys[:, :, cached:], values[:, :, cached:] = k, v
        return functional.scaled_dot_product_attention(q, keys, values)

    wanted = logits_of(weights, tokens, 0, remember)[:, -1:].float()
    last = tokens[:, cached:].contiguous()
    logits_of(weights, last, cached, recall)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits = logits_of(weights, last, cached, recall)
        logits.argmax(-1)
    graph.replay()
    if not (logits - wanted).norm() < 0.05 * wanted.norm():
        raise ValueError("the replayed step is wrong")
    return lambda: (graph.replay(), weights, cache, last)  # The graph does not keep its tensors alive.


if __name__ == "__main__":
    train(*map(int, sys.argv[1:]))
    print("done", flush=True)
