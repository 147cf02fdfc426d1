"""The kernels that take a real model's time are scheduled for AMD, as their assembly shows.

A kernel is *heavy* if it has over 2% of the predicted time of a step. Only those are compiled.
"""

import itertools
import re
from typing import NamedTuple

import pytest

from predict.assembly import LOAD, PRODUCT, Assembly, compile_kernel, source_of
from predict.cards import CARDS
from predict.times import MATMULS, heavy_kernels
from predict.work import Kernel, Program
from support.amd import FAMILIES
from support.harness import run

MODELS = {
    "llama": "llama-3.1-8b-q4_k_m",
    "qwen": "qwen3.6-35b-a3b-q4_k_m",
    "gemma": "gemma-4-31b-q4_k",
    "deepseek": "deepseek-v4-flash-q2",
}
DEFAULT_BUILDS = [
    ("qwen", "gfx906"),
    ("gemma", "gfx906"),
    ("llama", "gfx1031"),
    ("deepseek", "gfx1151"),
    ("gemma", "gfx1201"),
    ("qwen", "gfx942"),
]
BUILDS = [
    pytest.param(
        build, id="-".join(build), marks=[] if build in DEFAULT_BUILDS else pytest.mark.full
    )
    for build in itertools.product(MODELS, FAMILIES)
]
CHUNK = 512
# At this depth, attention is heavy too.
DEPTH = 4096
WAITS_FOR_LOADS = re.compile(r"s_waitcnt .*vmcnt|s_wait_loadcnt")


class Heavy(NamedTuple):
    kernel: Kernel
    code: Assembly
    resident_blocks: int  # by LLVM's count, on the whole GPU


@pytest.fixture(scope="module", params=BUILDS)
def build(request, workspace):
    """Returns the target, and the heavy kernels of steps of 1, 8 and `CHUNK` rows."""
    name, target = request.param
    flags = ("--device", f"{target}:512GiB", "--ctx", 8192, "--ubatch", CHUNK, "--emit")
    model, card = workspace.real_size(MODELS[name]), CARDS[target]
    program = Program(run("ds4-compile", model, *flags, "planned").stdout, DEPTH)
    hip = run("ds4-compile", model, *flags, "hip").stdout
    heavy = {}
    for rows in (1, 8, CHUNK):
        kernels = heavy_kernels(program, program.step(rows), card, 0.02)
        assert sum(kernel.uses(*MATMULS) for kernel in kernels) >= 3
        for kernel in kernels:
            code = compile_kernel(source_of(hip, kernel.name), target)
            heavy[kernel.name] = Heavy(kernel, code, code.resident_blocks(card, kernel.threads))
    return target, list(heavy.values())


def names(heavy, is_wrong):
    return [one.kernel.name for one in heavy if is_wrong(one)]


def test_the_code_has_the_occupancy_of_its_schedule_without_spills(build):
    target, heavy = build
    assert names(heavy, lambda one: one.code.number("ScratchSize")) == []
    for kernel, _, resident_blocks in heavy:
        scheduled = kernel.resident * CARDS[target].units
        assert resident_blocks >= scheduled, kernel.name
        if any(schedule.parameters.get("padding") for schedule in kernel.schedules):
            assert resident_blocks == scheduled, kernel.name


def test_no_grid_has_a_nearly_empty_last_round(build):
    target, heavy = build
    for kernel, _, resident in heavy:
        full_rounds, rest = divmod(kernel.blocks, resident)
        # A map waits for memory, which one block on each unit keeps busy.
        is_map = all(schedule.template == "map" for schedule in kernel.schedules)
        least = min(resident / 4, CARDS[target].units) if is_map else resident / 4
        # The choices of experts decide the rounds of a sorted matmul. After five rounds, even an
        # empty one adds little.
        if 0 < full_rounds < 5 and not kernel.is_sorted:
            assert not 0 < rest < least, kernel.name


def test_a_kernel_that_streams_weights_has_several_waves_on_a_simd(build):
    target, heavy = build
    card = CARDS[target]
    one_wave_each = 4 * card.units * card.wave
    matmuls = [one for one in heavy if one.kernel.uses(*MATMULS)]
    assert names(matmuls, lambda m: m.resident_blocks * m.kernel.threads <= one_wave_each) == []


def test_the_next_steps_loads_come_before_the_products_in_every_branch(build):
    _, heavy = build
    checked = 0
    for kernel, code, _ in (one for one in heavy if one.kernel.uses("mat_mul")):
        # Without a matrix unit, f16 products are in an inner loop of their own.
        for loop in (loop for loop in code.product_loops if "s_barrier" in " ".join(loop)):
            loads = [index for index, line in enumerate(loop) if LOAD.match(line)]
            products = [index for index, line in enumerate(loop) if PRODUCT.match(line)]
            assert loads[-1] < products[0], kernel.name
            assert not any(map(WAITS_FOR_LOADS.match, loop[loads[-1] : products[-1]])), kernel.name
            checked += 1
    assert checked >= 3


def test_a_matmuls_barriers_do_not_wait_for_its_weights(build):
    _, heavy = build
    for kernel, code, _ in heavy:
        if not kernel.uses(*MATMULS) or any("attention" in s.template for s in kernel.schedules):
            continue
        barriers = [index for index, line in enumerate(code.lines) if line.startswith("s_barrier")]
        assert barriers
        for index in barriers:
            waits = itertools.takewhile(re.compile("s_wait").match, reversed(code.lines[:index]))
            assert not any(map(WAITS_FOR_LOADS.match, waits)), kernel.name
        # A fence on memory would also empty the cache of a compute unit.
        assert not any(re.match("buffer_gl0_inv|global_inv", line) for line in code.lines)


def test_prefill_multiplies_bytes_where_that_is_faster(build):
    target, heavy = build
    matmuls = [
        one
        for one in heavy
        if re.fullmatch(r"matmul(_i?q\d\w*?)+_\d+x\w+_r512\w*", one.kernel.name)
    ]
    assert len(matmuls) >= 3
    for kernel, code, _ in matmuls:
        products = [line for line in code.lines if PRODUCT.match(line)]
        in_bytes = {bool(re.match(r"v_dot4|\w+_iu?8 ", line)) for line in products}
        has_two_scales = re.match(r"matmul_q[26]_k_\d", kernel.name)
        wanted = target != "gfx1151" and not (target == "gfx942" and has_two_scales)
        assert in_bytes == {wanted}, kernel.name


def test_a_matmul_has_a_block_for_at_least_half_of_the_units(build):
    target, heavy = build
    # A smaller matrix is heavy only by the cost of its launches.
    matmuls = [one for one in heavy if one.kernel.weight_bytes >= 1 << 20]
    assert names(matmuls, lambda one: 2 * one.kernel.blocks < CARDS[target].units) == []
