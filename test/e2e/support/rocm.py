"""Finds the releases of ROCm that DS4_TEST_ROCM lists, and judges tokens by the CPU's logits."""

import os
from pathlib import Path

import numpy as np
import pytest

from kfd.machine import hip_library
from support.harness import SMALL_CHUNKS

# The stand-in was written against these. Debian may replace its release on any day, and another
# may ask for something that the stand-in lacks, so a failure there is reported but not fatal.
KNOWN_VERSIONS = {(6, 3), (7, 2)}


def version_of(prefix):
    """Returns HIP's major and minor version."""
    return tuple(int(part) for part in hip_library(prefix).name.split(".")[2:4])


def prefix_of(major):
    listed = [Path(folder) for folder in os.environ.get("DS4_TEST_ROCM", "").split(":") if folder]
    for prefix in listed:
        if version_of(prefix)[0] == major:
            return prefix
    pytest.skip(f"DS4_TEST_ROCM lists no ROCm {major}")


def assert_the_cpu_agrees(workspace, model, prompt, reply):
    """Each token of a greedy reply is the CPU's choice in `exact`, or is nearly tied with that.

    `fast` may move a quantized model's logits by 5% of their spread, so a tie is five times that.
    """
    assert reply
    artifact = workspace.compile(model, *SMALL_CHUNKS, precision="exact", device="cpu")
    logits = workspace.logits(artifact, prompt + reply[:-1])[len(prompt) - 1 :]
    shortfalls = logits.max(axis=1) - logits[np.arange(len(reply)), reply]
    assert (shortfalls <= 0.25 * logits.std(axis=1)).all()
