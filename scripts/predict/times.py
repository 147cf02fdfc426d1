"""Turns a step's counted work into times, from a GPU's nominal rates."""

import math
import re
from collections import Counter

from predict.assembly import DOT, MATRIX, Assembly
from predict.cards import SIMDS, Card
from predict.work import Kernel, Program

MATMULS = ("mat_vec", "skinny_mat_mul", "mat_mul")
# These PTX instructions use no vector unit. On AMD, only those that start with "v_" do.
NOT_ARITHMETIC = re.compile(r"s_|ds_|global_|buffer_|flat_|ld|st\.|bar|bra|@")


def seconds(kernel: Kernel, card: Card, arithmetic: float) -> float:
    memory = (kernel.weight_bytes + kernel.other_bytes) / (card.gigabytes_per_second * 1e9)
    return card.launch_microseconds * 1e-6 + max(memory, arithmetic)


def peak_seconds(kernel: Kernel, card: Card) -> float:
    """Returns a launch's time at the peak rate of f16, or of f32 for the delta rule."""
    rate = card.matrix_multiplies or 2 * card.simd_lanes
    if kernel.uses("delta_rule", "chunked_delta_rule"):
        rate = card.simd_lanes
    return seconds(kernel, card, kernel.multiplies / (rate * card.simd_cycles_per_second))


def multiplies_of(instruction: str, wave: int) -> int:
    if MATRIX.match(instruction):
        sides = re.findall(r"(\d+)[xn](\d+)[xk](\d+)", instruction)[0]
        return math.prod(map(int, sides))
    if DOT.match(instruction):
        return wave * sum(map(int, re.findall(r"(?:dot|dp)(\d)", instruction)))
    return 0


def lds_bytes_of(instruction: str) -> int:
    """Returns the bytes that each lane moves to or from LDS."""
    if amd := re.match(r"ds_(?:read|write|load|store)(2|_2addr)?\w*_[bui](\d+)", instruction):
        return (2 if amd[1] else 1) * int(amd[2]) // 8
    if nvidia := re.match(r"(?:ld|st)\.shared(?:\.v(\d))?\.\w(\d+)", instruction):
        return int(nvidia[1] or 1) * int(nvidia[2]) // 8
    return 16 if instruction.startswith("ldmatrix") else 0


def cycles_of(instruction: str, card: Card) -> float:
    """Returns the cycles for which an instruction occupies a SIMD. No two are taken to overlap."""
    if lane_bytes := lds_bytes_of(instruction):
        return lane_bytes * card.wave * SIMDS / card.lds_bytes
    if MATRIX.match(instruction):
        rate = card.matrix_multiplies * (2 if re.search(r"iu8|_i8|\.s8", instruction) else 1)
        return multiplies_of(instruction, card.wave) / rate
    return 0 if NOT_ARITHMETIC.match(instruction) else card.wave / card.simd_lanes


def counted_seconds(kernel: Kernel, card: Card, code: Assembly) -> float:
    """Returns a matmul's time from the instructions of its inner loops."""
    instructions = [instruction for loop in code.product_loops for instruction in loop]
    if not instructions:
        return peak_seconds(kernel, card)
    cycles = sum(cycles_of(instruction, card) for instruction in instructions)
    multiplies = sum(multiplies_of(instruction, card.wave) for instruction in instructions)
    # The launch lasts as long as its busiest unit.
    share = kernel.blocks / card.units
    imbalance = 1 if kernel.is_sorted else math.ceil(share) / share
    arithmetic = kernel.multiplies * cycles / multiplies / card.simd_cycles_per_second
    return seconds(kernel, card, arithmetic * imbalance)


def heavy_kernels(program: Program, step: Counter[str], card: Card, share: float) -> list[Kernel]:
    """Returns the kernels that take over `share` of the step's time at the peak rates."""
    times = {
        name: count * peak_seconds(program.kernels[name], card) for name, count in step.items()
    }
    least = share * sum(times.values())
    return [program.kernels[name] for name, time in times.items() if time > least]
