"""What the machine code of attention and of the delta rule must look like, for real models."""

import re
from functools import cached_property

import pytest

from predict.assembly import DOT, KERNEL, LOAD, MATRIX, compile_kernel, source_of
from predict.cards import CARDS
from support.amd import FAMILIES
from support.harness import run

CHUNK = 512
DOT_TARGETS = ["gfx906", "gfx1031"]
LLAMA, QWEN = "llama-3.1-8b-q4_k_m", "qwen3.6-35b-a3b-q4_k_m"
GEMMA, DEEPSEEK = "gemma-4-31b-q4_k", "deepseek-v4-flash-q2"
QUANTIZED = "-ctk q8_0 -ctv q4_0"

# Each build is a target, a shape and further flags.
DEFAULT_BUILDS = [
    ("gfx906", QWEN, ""),
    ("gfx1031", LLAMA, QUANTIZED),
    ("gfx1151", GEMMA, ""),
    ("gfx1201", LLAMA, ""),
    ("gfx942", QWEN, ""),
]
MODELS = [(shape, "") for shape in (LLAMA, QWEN, GEMMA, DEEPSEEK, "qwen3.8-27b-iq3_xxs")]
MODELS += [(LLAMA, QUANTIZED), (GEMMA, QUANTIZED)]
BUILDS = [
    pytest.param(
        build, id=" ".join(build).strip(), marks=[] if build in DEFAULT_BUILDS else pytest.mark.full
    )
    for build in [(target, *model) for target in FAMILIES for model in MODELS]
]


def is_product(line):
    return bool(MATRIX.match(line) or DOT.match(line))


def count(pattern, lines):
    return sum(bool(re.match(pattern, line)) for line in lines)


def loaded_bytes(line):
    if not LOAD.match(line):
        return 0
    if words := re.match(r"\w+_dword(?:x(\d))? ", line):
        return 4 * int(words[1] or 1)
    bits = re.match(r"\w+_[bu](\d+) ", line)
    return int(bits[1]) // 8 if bits else 2


def loads_left_by(line):
    """Returns how many of the latest loads may be in flight after `line`, if it waits for any."""
    if wait := re.match(r"s_waitcnt .*vmcnt\((\d+)\)|s_wait_loadcnt (\w+)", line):
        return int(wait[1] or wait[2], 0)
    wait = re.match(r"s_wait_loadcnt_dscnt (\w+)", line)
    return int(wait[1], 0) >> 8 if wait else None


class Flow:
    """The paths through a kernel's instructions and labels."""

    def __init__(self, lines):
        self.lines = lines
        self.labels = {line[:-1]: index for index, line in enumerate(lines) if line.endswith(":")}

    def after(self, index):
        opcode, *operands = self.lines[index].split()
        if re.match(r"s_c?branch", opcode):
            yield self.labels[operands[-1]]
        if opcode not in ("s_branch", "s_endpgm"):
            yield index + 1

    def reached_from(self, index):
        reached, pending = set(), [index]
        while pending:
            pending += (found := set(self.after(pending.pop())) - reached)
            reached |= found
        return reached

    @cached_property
    def loops(self):
        """The indices of the instructions of each outermost loop that multiplies."""
        reach = {label: self.reached_from(label) for label in self.labels.values()}
        loops = {
            frozenset(other for other in reach if other in reached and label in reach[other])
            for label, reached in reach.items()
            if label in reached
        }
        bodies = [[index for label in loop for index in self.block(label, loop)] for loop in loops]
        return [body for body in bodies if any(is_product(self.lines[index]) for index in body)]

    def block(self, label, loop):
        """Returns the instructions from `label` to the next, as far as they stay in `loop`."""
        end = min((other for other in self.labels.values() if other > label), default=None)
        indices = range(label, end or len(self.lines))
        last = max(index for index in indices if loop & set(self.after(index)))
        return range(label, last + 1)

    def overlaps_products(self, load):
        """Whether the wave can multiply after the instruction `load`, before it waits for it."""
        seen, pending = set(), [(load + 1, 0)]
        while pending:
            index, later = state = pending.pop()
            line, left = self.lines[index], loads_left_by(self.lines[index])
            if is_product(line):
                return True
            if state in seen or index == load or (left is not None and left <= later):
                continue
            seen.add(state)
            later = min(later + bool(LOAD.match(line)), 64)
            pending += [(following, later) for following in self.after(index)]
        return False


@pytest.mark.parametrize(("left", "overlaps"), [(0, [False, False]), (1, [False, True])])
def test_a_wait_is_followed_around_a_loop(left, overlaps):
    flow = Flow([
        "global_load_b32 v9", ".L1:", f"s_waitcnt vmcnt({left})", "v_wmma_f32", "global_load_b128",
        "global_load_b128", "s_cbranch_scc1 .L1", "global_store_b32", "s_endpgm",
    ])  # fmt: skip
    assert flow.loops == [[1, 2, 3, 4, 5, 6]]
    assert [flow.overlaps_products(load) for load in (4, 5)] == overlaps


class Kernel:
    def __init__(self, hip, name, text, target):
        self.name, self.rows = name, int(re.search(r"_r(\d+)", name)[1])
        self.threads, self.resident, self.blocks = map(
            int, re.search(r"DS4_KERNEL\((\d+), (\d+)\).*?block < (\d+)", text, re.S).groups()
        )
        self.text = text
        self.code = compile_kernel(source_of(hip, name), target)
        self.flow = Flow(
            re.findall(r"^(?:\t|(?=\.LBB))(\.LBB\w+:|[a-z][^;\n]*)", self.code.text, re.M)
        )
        card = CARDS[target]
        self.waves = self.threads // card.wave
        # These are the blocks that one unit holds.
        self.held_blocks = self.code.resident_blocks(card, self.threads) // card.units

    def field(self, pattern):
        return int(re.search(pattern + r"(\d+)", self.text)[1])

    def lines_of(self, loop):
        return [self.flow.lines[index] for index in loop]


class Build:
    def __init__(self, hip, target):
        self.target = target
        self.kernels = [
            Kernel(hip, kernel[1], kernel[0], target)
            for kernel in KERNEL.finditer(hip)
            if re.fullmatch(
                rf"(\w*attention|delta_rule|score_blocks)_r(1|8|{CHUNK})(_\d)?", kernel[1]
            )
        ]

    def attention(self, *rows):
        found = [k for k in self.kernels if "attention" in k.name and k.rows in rows]
        assert found
        return found


@pytest.fixture(scope="module", params=BUILDS)
def build(request, workspace):
    target, shape, flags = request.param
    flags = ("--device", f"{target}:512GiB", "-ub", CHUNK, "--ctx", 8192, *flags.split())
    return Build(
        run("ds4-compile", workspace.real_size(shape), *flags, "--emit", "hip").stdout, target
    )


def test_prefill_loads_only_keys_and_values_at_each_step(build):
    for kernel in build.attention(CHUNK):
        head_size = kernel.field(r"(?:PlainRow<f16, |\.size = )")
        # A thread takes at least two pieces of 16 bytes of each, and may look up two summaries.
        share = max(2 * kernel.field(r"\.keys = ") * head_size // kernel.threads, 32)
        loaded = [sum(map(loaded_bytes, kernel.lines_of(loop))) for loop in kernel.flow.loops]
        assert 0 < max(loaded) <= 2 * share, kernel.name


def test_prefill_uses_each_read_of_lds_well(build):
    for kernel in build.attention(CHUNK):
        if build.target in DOT_TARGETS:
            # LDS takes as long for a read of 16 bytes as a unit's SIMDs for 8 dots each.
            loops, most = kernel.code.product_loops, 1 / 12
        else:
            loops, most = map(kernel.lines_of, kernel.flow.loops), 1.5
        lines = [line for loop in loops for line in loop]
        assert 0 < count(r"ds_(read|load)", lines) <= most * sum(map(is_product, lines)), (
            kernel.name
        )


def test_keys_and_values_are_on_their_way_during_the_products(build):
    for kernel in build.attention(1, CHUNK):
        flow = kernel.flow
        # Smaller loads fetch scales, or the index of a summary, which the address needs at once.
        loads = [i for loop in flow.loops for i in loop if loaded_bytes(flow.lines[i]) >= 8]
        assert loads, kernel.name
        assert all(map(flow.overlaps_products, loads)), kernel.name


def test_decode_multiplies_pairs_of_halves_or_tiles(build):
    for kernel in build.attention(1, 8):
        lines = [line for loop in kernel.code.product_loops for line in loop]
        products = count(r"v_dot2c?_f32_f16" if build.target in DOT_TARGETS else MATRIX, lines)
        assert products > 0, kernel.name
        if build.target in DOT_TARGETS:
            assert count(r"v_(fma|mac|mad)\w*_f32", lines) <= products / 8, kernel.name


def test_a_unit_holds_the_scheduled_blocks_without_spills(build):
    for kernel in build.kernels:
        assert kernel.code.number("ScratchSize") == 0, kernel.name
        assert count("v_writelane", kernel.code.lines) == 0, kernel.name
        assert kernel.held_blocks >= kernel.resident, kernel.name
        assert kernel.held_blocks * kernel.waves >= 2 * 4, kernel.name


def test_grids_fill_the_device(build):
    units = CARDS[build.target].units
    for kernel in build.kernels:
        # In a step of several rows, the sequences decide how many blocks of the delta rule work.
        if kernel.name == "delta_rule_r8":
            continue
        places = units * kernel.held_blocks
        if places < kernel.blocks <= 5 * places:
            assert (kernel.blocks - 1) % places + 1 >= places / 4, kernel.name
        # DeepSeek's first layers see only 128 keys.
        if kernel.rows == CHUNK or ".window = 128" not in kernel.text or "summ" in kernel.text:
            assert kernel.blocks >= 0.6 * units, kernel.name
