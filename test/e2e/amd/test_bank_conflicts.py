"""The simulator counts LDS cycles as docs/simulator.md says, for patterns worked out by hand."""

import json
import os
import subprocess
import sys

import pytest

from support.harness import SIMULATOR
from support.hip import compile_hip

# Each pattern has its form, the address of lane `l`, and the lanes that take part. Then come its
# cycles and conflict cycles: with waves of 64, on gfx950, on gfx10 and gfx11, and on gfx12.
PATTERNS = {
    "adjacent_words": ("read_b32", "4 * l", "true", (2, 0), (1, 0), (1, 0), (1, 0)),
    "one_word": ("read_b32", "0 * l", "true", (2, 0), (1, 0), (1, 0), (1, 0)),
    "bytes_of_a_word": ("read_b8", "l", "true", (2, 0), (1, 0), (1, 0), (1, 0)),
    # With 32 banks, the 32 lanes of a phase share one bank. With 64, the 64 lanes share two.
    "a_column": ("read_b32", "128 * l", "true", (64, 62), (32, 31), (32, 31), (32, 31)),
    "part_of_a_column": ("read_b32", "128 * l", "l < 4", (4, 3), (2, 1), (4, 3), (4, 3)),
    # Rows of 36 words start 4 banks apart, so of 32 banks rows r and r + 8 share theirs, and of 64
    # banks rows r and r + 16. Each run of 16 lanes reads the same 16 rows, 2 words further on.
    "a_fragment": (
        "read_b64", "l % 16 * 144 + l / 16 * 8", "true", (8, 4), (2, 0), (4, 2), (4, 2),
    ),
    "adjacent_quads": ("read_b128", "16 * l", "true", (8, 0), (4, 0), (4, 0), (4, 0)),
    # These pairs of lanes use the same banks, so they conflict exactly if they share a phase.
    "lanes_0_and_20": ("read_b128", "256 * l", "l == 0 || l == 20", (2, 1), (2, 1), (2, 1), (2, 0)),
    "lanes_0_and_4": ("read_b128", "256 * l", "l == 0 || l == 4", (2, 0), (2, 0), (2, 0), (2, 1)),
    "lanes_0_and_12": ("read_b128", "256 * l", "l == 0 || l == 12", (2, 0), (2, 1), (2, 0), (2, 0)),
    "lanes_8_and_28": ("read_b128", "256 * l", "l == 8 || l == 28", (2, 1), (2, 1), (2, 1), (2, 0)),
    "written_by_0_and_4": ("write_b128", "256 * l", "l == 0 || l == 4", *[(2, 1)] * 4),
    "written_by_0_and_20": ("write_b128", "256 * l", "l == 0 || l == 20", *[(2, 0)] * 4),
    "one_counter": ("atomic_b32", "0 * l", "l < 8", *[(8, 7)] * 4),
}  # fmt: skip
COLUMNS = {"gfx906": 0, "gfx942": 0, "gfx950": 1, "gfx1031": 2, "gfx1151": 2, "gfx1201": 3}

# Each takes the address as %1. The assembler of every target knows these names of gfx9.
INSTRUCTIONS = {
    "read_b8": '"ds_read_u8 %0, %1" : "=v"(one) :',
    "read_b32": '"ds_read_b32 %0, %1" : "=v"(one) :',
    "read_b64": '"ds_read_b64 %0, %1" : "=v"(two) :',
    "read_b128": '"ds_read_b128 %0, %1" : "=v"(four) :',
    "write_b128": '"ds_write_b128 %1, %0" : : "v"(four),',
    "atomic_b32": '"ds_add_u32 %1, %0" : : "v"(one),',
}
KERNEL = """KERNEL {}() {{
  u32 l = THREAD, one = 0;
  u64 two = 0;
  u32 __attribute__((ext_vector_type(4))) four = 0;
  if ({}) asm volatile({} "v"({}));
}}
"""
# The report is written when the process ends, so the kernels run in a process of their own.
LAUNCHER = """
import ctypes, sys
simulator, lanes, *names = sys.argv[1:]
hip, code = ctypes.CDLL(simulator), sys.stdin.buffer.read()
stream, module, kernel, memory = (ctypes.c_void_p() for _ in range(4))
assert hip.hipStreamCreateWithFlags(ctypes.byref(stream), 1) == 0
assert hip.hipMalloc(ctypes.byref(memory), ctypes.c_size_t(4)) == 0
assert hip.hipModuleLoadData(ctypes.byref(module), code) == 0
for name in names:
    assert hip.hipModuleGetFunction(ctypes.byref(kernel), module, name.encode()) == 0
    shape = (1, 1, 1, int(lanes), 1, 1, 16384)
    assert hip.hipModuleLaunchKernel(kernel, *shape, stream, None, None) == 0
assert hip.hipStreamSynchronize(stream) == 0
"""


@pytest.mark.parametrize("target", COLUMNS)
def test_cycles_of_each_pattern(tmp_path, target):
    source = "".join(
        KERNEL.format(name, lanes, INSTRUCTIONS[form], address)
        for name, (form, address, lanes, *_) in PATTERNS.items()
    )
    report = tmp_path / "report.json"
    wave = "64" if target.startswith("gfx9") else "32"
    subprocess.run(
        [sys.executable, "-ISc", LAUNCHER, SIMULATOR, wave, *PATTERNS],
        input=compile_hip(source, target),
        env=os.environ | {"DS4_SIM_DEVICES": target, "DS4_SIM_REPORT": str(report)},
        check=True,
    )
    kernels = json.loads(report.read_text())["kernels"]
    for name, (form, _, _, *counts) in PATTERNS.items():
        cycles, conflicts = counts[COLUMNS[target]]
        expected = {"instructions": 1, "cycles": cycles, "conflict_cycles": conflicts}
        assert kernels[name]["lds"] == {form: expected}, name
