#!/usr/bin/env python3
"""Predict decode and prefill on GPUs from counted bytes, instructions and launches.

It needs built tools and no GPU. Nothing is timed. docs/predictions.md describes the method.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from predict.assembly import compile_kernel, source_of
from predict.cards import AMD_TARGETS, CARDS
from predict.times import MATMULS, counted_seconds, heavy_kernels, peak_seconds
from predict.work import Program
from synth_gguf import TYPES

SCRIPTS = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("DS4_BUILD_DIR", SCRIPTS.parent / "build"))
MODELS = [
    "llama-3.1-8b-q4_k_m",
    "qwen3.6-35b-a3b-q4_k_m",
    "qwen3.8-27b-iq3_xxs:Q4_K",
    "gemma-4-31b-q4_k",
    "deepseek-v4-flash-q2",
]
# Decode is timed over 128 tokens from an empty context, so this is its mean depth.
DECODE_DEPTH = 64
# Only matmuls with over this share of a step's time are compiled and counted.
LEAST_SHARE = 0.01


def output_of(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{result.stderr}error: {command[0]} ended with status {result.returncode}")
    return result.stdout


def write_header(model: str, path: Path) -> None:
    name, _, kind = model.partition(":")
    shape = json.loads((SCRIPTS.parent / f"test/data/shapes/{name}.json").read_text())
    for tensor in shape["tensors"]:
        if kind and TYPES[tensor[1]].block > 1:
            tensor[1] = kind
    description = path.with_suffix(".json")
    description.write_text(json.dumps(shape))
    output_of(sys.executable, SCRIPTS / "synth_gguf.py", description, path, "--sparse")


def tokens_per_second(program: Program, hip: str, target: str, rows: int) -> float:
    card, step = CARDS[target], program.step(rows)
    times = {name: peak_seconds(program.kernels[name], card) for name in step}
    for kernel in heavy_kernels(program, step, card, LEAST_SHARE):
        if kernel.uses(*MATMULS):
            code = compile_kernel(source_of(hip, kernel.name), target)
            times[kernel.name] = counted_seconds(kernel, card, code)
    return rows / sum(count * times[name] for name, count in step.items())


def predict(model: Path, target: str, chunk: int, others: list[str]) -> list[str]:
    """Returns the launches of a token, and the rates of decode and of prefill."""
    flags = ["--device", f"{target}:512GiB", "--ctx", "8192", "--ubatch", str(chunk), "--emit"]
    planned, hip = (
        output_of(BUILD / "bin/ds4-compile", model, *others, *flags, stage)
        for stage in ("planned", "hip")
    )
    decoding = Program(planned, DECODE_DEPTH)
    figures = [
        decoding.step(1).total(),
        tokens_per_second(decoding, hip, target, 1),
        tokens_per_second(Program(planned, 0), hip, target, chunk),
    ]
    return [f"{figure:,.0f}" for figure in figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        default=MODELS,
        metavar="SHAPE[:TYPE]",
        help="a file of test/data/shapes; TYPE replaces the format of its quantized weights",
    )
    parser.add_argument("--targets", nargs="+", choices=CARDS, default=AMD_TARGETS)
    parser.add_argument("--chunk", type=int, default=512, help="the tokens of the prompt")
    parser.add_argument("--tuning", default="none", help="a tuning file for the compiler")
    args = parser.parse_args()

    print("| GPU | Model | Launches | Decode | Prefill |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        paths = {model: Path(folder, f"{index}.gguf") for index, model in enumerate(args.models)}
        for model, path in paths.items():
            write_header(model, path)
        for target in args.targets:
            card = CARDS[target]
            for model, path in paths.items():
                if path.stat().st_size < card.gibibytes << 30:
                    cells = [
                        card.name,
                        model,
                        *predict(path, target, args.chunk, ["--tuning", args.tuning]),
                    ]
                    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
