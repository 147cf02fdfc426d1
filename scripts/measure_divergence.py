#!/usr/bin/env python3
"""Prints how far `fast` and each cache type move a model's predictions from those of `exact`."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

WINDOW = 512
VARIANTS = {
    "`exact`, f32 cache": ["--precision", "exact"],
    **{
        f"`{precision}`, {cache} cache": ["--precision", precision, "-ctk", cache, "-ctv", cache]
        for precision in ["exact", "fast"]
        for cache in ["f16", "q8_0", "q4_0"]
    },
}


def run(*arguments: object) -> str:
    command = ["ds4-run", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(result.stderr.strip())
    return result.stdout


def log_probabilities(command: list[str], window: list[str]) -> NDArray[np.float64]:
    """Covers only the window's second half, which is the part that `--perplexity` scores."""
    with tempfile.TemporaryDirectory() as folder:
        ids, dump = Path(folder, "ids.txt"), Path(folder, "logits.npy")
        ids.write_text(" ".join(window))
        run(*command, "--tokens", ids, "--dump-logits", dump)
        logits: NDArray[np.float64] = np.load(dump)[WINDOW // 2 : -1].astype(np.float64)
    logits -= logits.max(axis=1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return logits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to ds4-run.")
    parser.add_argument("model")
    parser.add_argument("text", help="a file of text")
    parser.add_argument("--windows", type=int, default=8, help=f"the most, of {WINDOW} tokens each")
    parser.add_argument(
        "--targets", nargs="+", help="compare `fast` on these devices, and not the cache types"
    )
    options, flags = parser.parse_known_args()
    base = [options.model, "--ctx", str(WINDOW), *flags]
    variants = VARIANTS
    if options.targets:
        name, reference = next(iter(VARIANTS.items()))
        variants = {name: [*reference, "--device", "cpu"]}
        variants |= {f"`fast` on {target}": ["--device", target] for target in options.targets}
    commands = {name: base + variant for name, variant in variants.items()}
    tokens = run(*next(iter(commands.values())), "--tokenize", "-f", options.text).split()
    if len(tokens) < WINDOW:
        raise SystemExit(f"error: the text has {len(tokens)} tokens; give one of {WINDOW} or more")

    scores: dict[str, list[NDArray[np.float64]]] = {name: [] for name in commands}
    for index in range(min(options.windows, len(tokens) // WINDOW)):
        window = tokens[index * WINDOW :][:WINDOW]
        following = np.array(window[WINDOW // 2 + 1 :], dtype=int)
        exact = None
        for name, command in commands.items():
            scored = log_probabilities(command, window)
            exact = scored if exact is None else exact
            loss = -scored[np.arange(len(scored)), following]
            divergence = (np.exp(exact) * (exact - scored)).sum(axis=1)
            agrees = scored.argmax(axis=1) == exact.argmax(axis=1)
            scores[name].append(np.stack([loss, divergence, agrees]))

    print("| Variant | Perplexity | Mean KL | 99th percentile | Same best token |")
    print("|---|--:|--:|--:|--:|")
    for name, parts in scores.items():
        loss, divergence, agrees = np.concatenate(parts, axis=1)
        print(
            f"| {name} | {np.exp(loss.mean()):.3f} | {divergence.mean():.1e} "
            f"| {np.percentile(divergence, 99):.1e} | {agrees.mean():.1%} |"
        )


if __name__ == "__main__":
    main()
