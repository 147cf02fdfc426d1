"""Compiles single kernels of `ds4-compile --emit hip` to assembly, and finds their inner loops.

A whole model takes minutes to compile for one target, and a few kernels take most of its time.
"""

import hashlib
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from predict.cards import SIMDS, Card

CLANG = os.environ.get("DS4_CLANG", "clang-22")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ds4-dev/assembly")
# These repeat the flags of codegen/toolchain/Toolchain.cpp, and a test compares the results.
FLAGS = "-std=c++20 -O3 -ffp-contract=off -fno-math-errno -fno-strict-aliasing -fuse-cuid=none -S"
AMD_FLAGS = "-x hip --offload-device-only -nogpulib -nogpuinc -mcode-object-version=5"
NVIDIA_FLAGS = (
    "-x cuda --cuda-device-only -nocudainc -nocudalib --cuda-feature=+ptx80 -fcuda-short-ptr"
)
KERNEL = re.compile(r"^namespace ds4::(?!layout )(\w+) \{$.*?^\} // [^\n]*\n", re.M | re.S)

MATRIX = re.compile(r"v_wmma|v_mfma|mma\.")
DOT = re.compile(r"v_(dual_)?dot\d|dp4a")
PRODUCT = re.compile(f"{MATRIX.pattern}|{DOT.pattern}")
LOAD = re.compile(r"(global|buffer|flat)_load")


def source_of(hip: str, name: str) -> str:
    """Returns the kernel library and one of the kernels, without the comments."""
    source = KERNEL.sub(lambda kernel: kernel[0] if kernel[1] == name else "", hip)
    return "\n".join(filter(str.strip, re.sub(r" *//.*", "", source).splitlines()))


def instructions_of(text: str) -> list[str]:
    lines = text.partition(".amdgpu_metadata")[0].splitlines()
    code = (re.sub(r";.*|//.*", "", line).strip() for line in lines)
    return [line for line in code if re.match(r"[a-z@]", line) and not line.endswith(":")]


@dataclass
class Assembly:
    text: str

    def number(self, name: str) -> int:
        """Returns a figure of LLVM's summary, such as "Occupancy" or "ScratchSize"."""
        return int(re.findall(rf"^; {name}: (\d+)", self.text, re.M)[0])

    def resident_blocks(self, card: Card, threads: int) -> int:
        """Returns the blocks that the GPU holds at once, from LLVM's count of a SIMD's waves."""
        return card.units * (SIMDS * self.number("Occupancy") * card.wave // threads)

    @cached_property
    def lines(self) -> list[str]:
        return instructions_of(self.text)

    @cached_property
    def product_loops(self) -> list[list[str]]:
        """The instructions of each loop that has matrix or dot instructions, less its inner loops.

        LLVM's comments say which loop a basic block is in. A loop's last blocks may be printed
        before its header, and are put back at the end.
        """
        loops: dict[str, list[str]] = {}
        for block in re.split(r"^(?=[.$]L_*BB\d|(?:;|//) %bb\.)", self.text, flags=re.M):
            if member := re.search(r"in Loop: Header=(BB\w+)", block):
                loops.setdefault(member[1], []).append(block)
            elif header := re.match(r"[.$]L_*(BB\w+):.*Loop Header", block, re.S):
                loops.setdefault(header[1], []).append(block)
        found = []
        for blocks in loops.values():
            first = next(index for index, block in enumerate(blocks) if "Loop Header" in block)
            found.append(instructions_of("".join(blocks[first:] + blocks[:first])))
        return [loop for loop in found if any(map(PRODUCT.match, loop))]


def compile_kernel(source: str, target: str) -> Assembly:
    vendor_flags = AMD_FLAGS if target.startswith("gfx") else NVIDIA_FLAGS
    command = [CLANG, *FLAGS.split(), *vendor_flags.split(), f"--offload-arch={target}", "-w"]
    path = CACHE / hashlib.sha256(repr((command, source)).encode()).hexdigest()
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        # The rename keeps another process from reading half of a file.
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            written = Path(folder, "kernel.s")
            subprocess.run([*command, "-", "-o", written], input=source, text=True, check=True)
            written.rename(path)
    return Assembly(path.read_text())
