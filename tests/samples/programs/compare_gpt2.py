"""Holds the GPT-2 samples against transformers. Usage: compare_gpt2.py BINARIES FOLDER TEXT_FILE.

FOLDER has a configuration and a tokeniser. If it has no weights, transformers initialises and saves some.
"""

import math
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch  # type: ignore[import-not-found, unused-ignore]
import transformers  # type: ignore[import-not-found, unused-ignore]

STEPS, BATCH, LENGTH, NEW_TOKENS = 20, 2, 8, 8


def output_of(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True).stdout


def rate_factor(step: int) -> float:
    rising = STEPS // 10
    if step < rising:
        return (step + 1) / rising
    return 0.1 + 0.45 * (1 + math.cos(math.pi * (step - rising) / (STEPS - rising)))


def train(model: Any, tokens: list[int], rate: float) -> list[float]:
    """The losses of the sample's recipe, on the first batches of the text."""
    matrices = [parameter for parameter in model.parameters() if parameter.dim() == 2]
    vectors = [parameter for parameter in model.parameters() if parameter.dim() != 2]
    groups = [{"params": matrices, "weight_decay": 0.1}, {"params": vectors, "weight_decay": 0.0}]
    optimiser = torch.optim.AdamW(groups, rate, (0.9, 0.95))
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, rate_factor)
    losses = []
    for step in range(STEPS):
        window = torch.tensor(tokens[step * BATCH * LENGTH :][: BATCH * LENGTH + 1])
        logits = model(window[:-1].view(BATCH, LENGTH)).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), window[1:])
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
    return losses


def main(binaries: Path, folder: Path, text: Path) -> int:
    config = transformers.GPT2Config.from_pretrained(folder)
    # With larger weights or steps, training is chaotic, and any two orders of rounding soon part.
    config.initializer_range = 1.2 / math.sqrt(config.n_embd)
    rate = 0.004 / math.sqrt(config.n_embd)
    if not (folder / "model.safetensors").exists():
        torch.manual_seed(0)
        transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    model = transformers.GPT2LMHeadModel.from_pretrained(folder).eval()
    tokeniser = transformers.GPT2Tokenizer.from_pretrained(folder)

    prompt = text.read_text()[:16]
    wanted = tokeniser.encode(prompt)
    wanted = model.generate(torch.tensor([wanted]), max_new_tokens=NEW_TOKENS, do_sample=False)[0].tolist()
    shown = output_of(binaries / "sample_gpt2_generate", folder, prompt, "--tokens", NEW_TOKENS, "--show-tokens")
    tokens = [int(word) for word in shown.splitlines()[1].split()]
    print(f"greedy tokens {tokens}, and of transformers {wanted}")

    settings = ["--steps", STEPS, "--batch", BATCH, "--length", LENGTH, "--rate", rate, "--in-order"]
    shown = output_of(binaries / "sample_gpt2_train", folder, text, *settings)
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", shown)]
    theirs = train(model, tokeniser.encode(text.read_text()), rate)
    errors = [abs(a - b) for a, b in zip(losses, theirs, strict=True)]
    print(f"losses {losses}\ndiffer by", *(f"{error:.1e}" for error in errors))
    return 0 if tokens == wanted and all(error < 1e-3 for error in errors) else 1


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
