"""In AMD's machine code, a sequence gets the same bits among many others as alone.

A step of one row runs on dot instructions, and a step of many on the matrix unit if there is one.
"""

import subprocess
from dataclasses import replace

import pytest

from amd.kernel_cases import AS_IF_WIDE, LLAMA, QWEN, file_of, in_layer
from models.every_format import dense_file
from support.harness import BUILD, FULL_STEP, choose

# Its down matmul has more steps than a thread block has slices, and an uneven number of them. The
# gate and its value differ in format, and 16-bit weights are wide enough for the matrix unit.
LONG_ROWS = replace(
    LLAMA, name="long-rows", layers=1, vocabulary=600, ffn=2816,
    kinds=in_layer(0, ffn_up="Q5_0", attn_v="Q6_K") | {"output": "BF16"},
)  # fmt: skip
FILES = {
    "long-rows": file_of(LONG_ROWS),
    "experts": file_of(QWEN),
    "formats": dense_file,
    "narrow": file_of(LONG_ROWS),
}
RUNS = [
    ("long-rows", "gfx1151", 12),
    ("long-rows", "gfx942", 40),
    ("long-rows", "gfx90a", 12),
    ("long-rows", "gfx906", 12),
    ("experts", "gfx1201", 20),
    ("formats", "gfx1201", 12),
    ("narrow", "gfx1201", 12),
]


@pytest.mark.parametrize(("name", "target", "sequences"), choose(RUNS, RUNS[:1]))
def test_each_sequence_keeps_its_bits(workspace, simulate, name, target, sequences):
    flags = ("-ub", 8, "--ctx", 256, "-np", sequences, "--toolchain", "clang")
    flags += () if name == "narrow" else AS_IF_WIDE
    artifact = workspace.compile(FILES[name](workspace), *flags, device=target)
    simulate(target)
    subprocess.run([BUILD / "test/bin/state-check", artifact, FULL_STEP], check=True)
