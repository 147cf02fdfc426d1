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


def loop_order(blocks: list[str], header: int) -> list[int]:
    """Returns the basic blocks of a loop, each after those that lead to it.

    LLVM prints them in another order, and its comments say which loop each is in.
    """
    labels = {
        label[1]: index
        for index, block in enumerate(blocks)
        if (label := re.match(r"[.$]L_*(BB\w+):", block))
    }
    name = next(label for label, index in labels.items() if index == header)
    seen, finished = {header}, []

    def visit(index: int) -> None:
        code = instructions_of(blocks[index])
        following = [labels[label] for label in re.findall(r"L_*(BB\d\w*)", " ".join(code))]
        if not code or not re.match(r"s_branch|s_endpgm|bra|ret", code[-1]):
            following.append(index + 1)
        for other in following:
            if other not in seen and re.search(rf"(Header=|Parent Loop ){name}\b", blocks[other]):
                seen.add(other)
                visit(other)
        finished.append(index)

    visit(header)
    return [
        index
        for index in reversed(finished)
        if "Parent Loop" not in blocks[index] or index == header
    ]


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
        """The instructions of each loop with matrix or dot instructions, less its inner loops."""
        blocks = re.split(r"^(?=[.$]L_*BB\d|(?:;|//) %bb\.)", self.text, flags=re.M)
        loops = [
            instructions_of("".join(blocks[index] for index in loop_order(blocks, header)))
            for header, block in enumerate(blocks)
            if "Loop Header" in block
        ]
        return [loop for loop in loops if any(map(PRODUCT.match, loop))]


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
