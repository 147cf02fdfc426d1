#!/usr/bin/env python3
"""Count in the simulator what decode costs on AMD targets, for each weight format.

The matmul is that of the gate and up matrices of Llama 3.1 8B, with their norm and gating. It
needs built tools and numpy. Nothing is timed: the last figure is a prediction from nominal rates.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from predict.cards import AMD_TARGETS, CARDS, Card
from synth_gguf import TYPES, byte_size

SCRIPTS = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("DS4_BUILD_DIR", SCRIPTS.parent / "build"))
WIDTH, INNER = 4096, 14336


def shape(kind: str) -> dict[str, Any]:
    """Describes a model of only one layer, since the simulator needs several times its memory."""
    parts = {
        **{f"{part}_norm": ("F32", [WIDTH]) for part in ("attn", "ffn")},
        **{f"attn_{part}": ("Q8_0", [WIDTH, 64]) for part in "qkv"},
        "attn_output": ("Q8_0", [64, WIDTH]),
        **{f"ffn_{part}": (kind, [WIDTH, INNER]) for part in ("gate", "up")},
        "ffn_down": ("Q4_0", [INNER, WIDTH]),
    }
    tensors = [["token_embd.weight", "Q8_0", [WIDTH, 512]], ["output_norm.weight", "F32", [WIDTH]]]
    tensors += [[f"blk.0.{name}.weight", *layout] for name, layout in parts.items()]
    sizes = {
        "block_count": 1,
        "context_length": 256,
        "embedding_length": WIDTH,
        "feed_forward_length": INNER,
        "attention.head_count": 1,
        "attention.head_count_kv": 1,
        "attention.key_length": 64,
        "attention.value_length": 64,
    }
    metadata = {f"llama.{key}": ["u32", size] for key, size in sizes.items()} | {
        "general.architecture": ["string", "llama"],
        "llama.attention.layer_norm_rms_epsilon": ["f32", 1e-5],
    }
    return {"vocab_size": 512, "metadata": metadata, "tensors": tensors}


def run(*command: str | Path, **variables: str) -> None:
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{result.stderr}error: {command[0]} ended with status {result.returncode}")


def count(model: Path, target: str) -> dict[str, dict[str, int]]:
    """Returns the simulator's counts for each kernel, over one token."""
    artifact, report = model.with_suffix(".ds4bin"), model.with_suffix(".report")
    run(BUILD / "bin/ds4-compile", model, "--device", target, "--ubatch", "8", "-o", artifact)
    simulator = {
        "DS4_HIP_LIBRARY": str(BUILD / "lib/libds4-hipsim.so"),
        "DS4_SIM_DEVICES": target,
        "DS4_SIM_REPORT": str(report),
    }
    tokens = model.with_suffix(".txt")
    tokens.write_text("7")
    flags: list[str | Path] = ["--tokens", tokens, "-n", "1", "--print-ids", "--gpu-timeout", "0"]
    run(BUILD / "bin/ds4-run", artifact, *flags, **simulator)
    kernels: dict[str, dict[str, int]] = json.loads(report.read_text())["kernels"]
    return kernels


def describe(work: dict[str, int], kind: str, card: Card) -> str:
    weight_bytes = work["launches"] * byte_size(kind, [WIDTH, 2 * INNER])
    per_byte = work["vector_instructions"] * card.wave / weight_bytes
    load = per_byte * card.gigabytes_per_second / (card.lanes * card.gigahertz)
    return f"{work['distinct_bytes'] / weight_bytes - 1:+.1%}, {per_byte:.1f}, {load:.2f}"


def main() -> None:
    formats = [kind for kind in TYPES if kind != "I32"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", choices=AMD_TARGETS, default=AMD_TARGETS)
    parser.add_argument("--formats", nargs="+", choices=formats, default=formats)
    args = parser.parse_args()

    print("Bytes read over the weights', lane instructions a weight byte, ALU over memory time\n")
    print("| Format |", " | ".join(args.targets), "|")
    print("|---|" + "--:|" * len(args.targets))
    with tempfile.TemporaryDirectory() as folder:
        model, description = Path(folder, "model.gguf"), Path(folder, "shape.json")
        for kind in args.formats:
            description.write_text(json.dumps(shape(kind)))
            run(sys.executable, SCRIPTS / "synth_gguf.py", description, model)
            kernel = f"matmul_{kind.lower()}_{2 * INNER}x{WIDTH}_r1"
            cells = [describe(count(model, t)[kernel], kind, CARDS[t]) for t in args.targets]
            print(f"| {kind} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
