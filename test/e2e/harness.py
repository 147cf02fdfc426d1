"""Runs the tools as a user would, and makes each model and artifact once for all tests."""

import fcntl
import os
import shlex
import subprocess
import sys
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from model_files import write_gguf, write_hugging_face
from tiny_models import MODELS

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("DS4_BUILD_DIR", ROOT / "build")).resolve()
DEVICE = os.environ.get("DS4_TEST_DEVICE", "cpu")

# Small enough that the tiny models' tokens make several chunks and a remainder.
SMALL_CHUNKS = ("-ub", 32)

FIXTURES = {
    "conformance-llama": ("llama/model.gguf", "logits.npy"),
    "conformance-llama-quant": ("llama/model-quant.gguf", "logits-quant.npy"),
    "conformance-qwen3": ("qwen3/model.gguf", "logits.npy"),
}


def run(tool, *arguments, status=0, stdin="", cache=BUILD / "cache"):
    command = [str(word) for word in (BUILD / "bin" / tool, *arguments)]
    result = subprocess.run(
        command,
        input=stdin,
        capture_output=True,
        errors="backslashreplace",
        env=os.environ | {"XDG_CACHE_HOME": str(cache)},
    )
    assert result.returncode == status, f"{shlex.join(command)}\n{result.stderr}"
    return result


def refusal(tool, *arguments, status=1):
    """The message of a command that must fail with one, and with no result."""
    result = run(tool, *arguments, status=status)
    assert result.stdout == ""
    assert result.stderr.count("error: ") == 1, result.stderr
    return result.stderr.partition("error: ")[2]


def relative_errors(logits, reference):
    assert (logits.shape, logits.dtype) == (reference.shape, np.float32)
    assert np.isfinite(logits).all()
    return np.linalg.norm(logits - reference, axis=1) / np.linalg.norm(reference, axis=1)


@dataclass
class Case:
    path: Path
    tokens: list[int]
    logits: np.ndarray
    quantized: bool  # whether any matrix product has quantized weights


class Workspace:
    """A folder that all workers of a test session share."""

    def __init__(self, folder):
        self.folder = folder

    def once(self, name, make):
        path = self.folder / name
        with open(f"{path}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                make(path)
        return path

    def case(self, name):
        """`name` is one of FIXTURES, or one of MODELS with ".gguf" or ".hf" after it."""
        if name in FIXTURES:
            if not os.environ.get("DS4_CONFORMANCE_DIR"):
                pytest.skip("DS4_CONFORMANCE_DIR is not set")
            file, logits = FIXTURES[name]
            path = Path(os.environ["DS4_CONFORMANCE_DIR"], file)
            tokens = [int(word) for word in path.with_name("tokens.txt").read_text().split()]
            return Case(path, tokens, np.load(path.with_name(logits)), "quant" in name)
        stem, form = name.split(".")
        model, write = MODELS[stem], {"gguf": write_gguf, "hf": write_hugging_face}[form]
        path = self.once(name, lambda path: write(model, path))
        quantized = form == "gguf" and model.has_quantized_product
        return Case(path, model.tokens, model.reference_logits, quantized)

    def real_size(self, shape):
        """A model of test/data/shapes, with a hole for its weights."""
        description = ROOT / f"test/data/shapes/{shape}.json"
        command = [sys.executable, ROOT / "scripts/synth_gguf.py", "--sparse", description]
        return self.once(f"{shape}.gguf", lambda path: subprocess.run([*command, path], check=True))

    def artifact(self, name, *flags, precision="fast", device=DEVICE):
        model = self.case(name).path
        flags = ("--device", device, "--precision", precision, *flags)
        return self.once(
            f"{name}-{zlib.crc32(repr(flags).encode()):08x}.ds4bin",
            lambda path: run("ds4-compile", model, "-o", path, *flags),
        )

    def token_file(self, tokens):
        text = " ".join(map(str, tokens))
        return self.once(f"{zlib.crc32(text.encode()):08x}.txt", lambda path: path.write_text(text))

    def logits(self, artifact, tokens, *flags):
        with tempfile.TemporaryDirectory() as folder:
            dump = Path(folder, "logits.npy")
            ids = self.token_file(tokens)
            run("ds4-run", artifact, "--tokens", ids, "--dump-logits", dump, *flags)
            return np.load(dump)
