"""What the AMD code of real models must look like, read from its code objects by LLVM's tools."""

import itertools
import json
import re
import subprocess
from typing import NamedTuple

import pytest

from predict.assembly import compile_kernel, source_of
from predict.cards import CARDS
from support.amd import FAMILIES, require_toolchain
from support.harness import DEVICE, SHAPES, inspect, run

PREFILL_INSTRUCTIONS = {
    "gfx906": "v_dot",
    "gfx1031": "v_dot",
    "gfx1151": "v_wmma",
    "gfx1201": "v_wmma",
    "gfx942": "v_mfma",
}
CHUNK = 512

# Each build is a target, a toolchain, a shape and further flags.
DEFAULT_BUILDS = [
    ("gfx1151", "clang", "llama-3.1-8b-q4_k_m", ""),
    ("gfx906", "hiprtc", "llama-3.2-1b-bf16", ""),
    ("gfx1201", "clang", "qwen3.6-35b-a3b-q4_k_m", ""),
]
FURTHER_BUILDS = [
    ("gfx906", "clang", "llama-3.1-8b-q4_k_m", "-ctk q8_0 -ctv q4_0"),
    ("gfx942", "clang", "llama-3.1-8b-q4_k_m", ""),
    ("gfx1151", "hiprtc", "llama-3.2-1b-q4_k_m", ""),
    ("gfx1151", "clang", "deepseek-v4-flash-q2", ""),
    ("gfx1031", "clang", "gemma-4-31b-q4_k", ""),
    ("gfx942", "hiprtc", "qwen3.5-397b-a17b-iq4_xs", ""),
    ("gfx1201", "clang", "qwen3.8-27b-iq3_xxs", ""),
]
# Every model of test/data/shapes on every target would take hours, so all of them are built only
# for the target that DS4_TEST_DEVICE names.
if DEVICE in FAMILIES:
    FURTHER_BUILDS += itertools.product([DEVICE], ["clang", "hiprtc"], SHAPES, [""])
CASES = [
    pytest.param(
        case, id=" ".join(case).strip(), marks=[] if case in DEFAULT_BUILDS else pytest.mark.full
    )
    for case in dict.fromkeys(DEFAULT_BUILDS + FURTHER_BUILDS)
]


def output_for_each(command, paths, heading):
    """Returns each file's output from one run, since starting a tool takes most of its time."""
    output = subprocess.run([*command, *paths], check=True, capture_output=True, text=True).stdout
    _, *parts = re.split(heading, output, flags=re.M)
    assert parts[::2] == list(map(str, paths))
    return parts[1::2]


class Instruction(NamedTuple):
    address: int
    opcode: str
    operands: list[str]


def parse_instructions(listing):
    """Parses a listing. The two halves of a dual-issue instruction count as two instructions."""
    instructions = []
    for text, address in re.findall(r"^\t(.*?)// ([0-9A-F]+):", listing, re.M):
        for half in text.replace("v_dual_", "v_").split("::"):
            opcode, _, operands = half.strip().partition(" ")
            instructions.append(Instruction(int(address, 16), opcode, operands.split(",")))
    return instructions


class Kernel:
    def __init__(self, path, listing, notes):
        self.name = path.stem
        self.instructions = parse_instructions(listing)
        self.metadata = {key: int(n) for key, n in re.findall(r" \.(\w+): +(\d+)$", notes, re.M)}
        assert self.instructions

    def uses(self, prefix):
        return any(opcode.startswith(prefix) for _, opcode, _ in self.instructions)


def extract(artifact, folder):
    """Returns the kernels, and what ds4-inspect reports of them."""
    report = json.loads(run("ds4-inspect", artifact, "--json", "--extract", folder).stdout)
    paths = sorted(folder.glob("gfx*/*.co"))
    listings = output_for_each(["llvm-objdump-22", "-d"], paths, r"^(.*):\tfile format .*$")
    notes = output_for_each(["llvm-readelf-22", "--notes"], paths, r"^File: (.*)$")
    return list(map(Kernel, paths, listings, notes)), report["machine_code"]


def registers(operands):
    found = re.findall(r"\b([va])(?:(\d+)|\[(\d+):(\d+)\])", ",".join(operands))
    return [
        (file, index)
        for file, one, first, last in found
        for index in range(int(one or first), int(one or last) + 1)
    ]


def load_bytes(opcode):
    if dwords := re.search(r"dword(?:x(\d))?", opcode):
        return 4 * int(dwords[1] or 1)
    if bits := re.search(r"_[bui](\d+)", opcode):
        return int(bits[1]) // 8
    return 2 if "short" in opcode else 1


def follow(opcode, operands, origins, codebooks):
    """Follows one instruction, and returns the sizes of the loads that it feeds to an integer dot.

    `origins` maps each register to the sizes of the loads that its bits came from.
    """

    def origin(operands):
        return frozenset().union(*(origins.get(register, ()) for register in registers(operands)))

    factors = origin(operands[1:3]) if opcode.startswith(("v_dot4", "v_dot8")) else frozenset()
    if re.match(r"(global|flat|buffer)_load", opcode):
        # A load of up to 8 bytes may be a lookup in a codebook. Its result then counts as coming
        # from the load that gave the index in its address.
        result = origin(operands[1:2]) if codebooks and load_bytes(opcode) <= 8 else frozenset()
        result = result or frozenset([load_bytes(opcode)])
    elif codebooks and re.match(r"ds_(read|load)", opcode):
        result = origin(operands[1:2])
    elif re.match(r"ds_(read|load)|scratch_load|v_dot|v_(?!cmp).*_f\d\d", opcode):
        result = frozenset()  # codes pass through no floating-point arithmetic
    elif re.match(r"v_(?!cmp)", opcode):
        result = origin(operands[1:])
    else:
        return factors
    origins |= dict.fromkeys(registers(operands[:1]), result)
    return factors


def join(known, new):
    """Merges a register's origins where two paths meet.

    Some paths are never taken, and leave stale values in a register. So a path that fills it from
    only the body (16 bytes) or only the tail (2 bytes) of a quantization block overrides the other.
    """
    for sizes in ({16}, {2}):
        if sizes in (known, new):
            return frozenset(sizes)
    return known | new


def branch_target(address, operands):
    """A branch's operand is a signed 16-bit number of words from the next instruction."""
    words = int(operands[0])
    if words >= 2**15:
        words -= 2**16
    return address + 4 + 4 * words


def loads_feeding_dots(instructions, codebooks=False):
    """Returns the sizes of the loads from memory whose bits reach an integer dot."""
    indexes = {i.address: index for index, i in reversed(list(enumerate(instructions)))}
    targets = {
        index: indexes[branch_target(address, operands)]
        for index, (address, opcode, operands) in enumerate(instructions)
        if opcode.startswith(("s_branch", "s_cbranch"))
    }
    entries = {index: {} for index in [0, *targets.values()]}
    sizes, reached, pending = {}, {0}, {0}

    def flow_into(index, origins):
        known = entries[index]
        merged = known | {
            key: join(known.get(key, new), new) for key, new in origins.items() if new
        }
        if merged != known or index not in reached:
            entries[index] = merged
            reached.add(index)
            pending.add(index)

    while pending:
        pending.remove(first := min(pending))
        origins = dict(entries[first])
        for index in itertools.count(first):
            _, opcode, operands = instructions[index]
            sizes[index] = follow(opcode, operands, origins, codebooks)
            if index in targets:
                flow_into(targets[index], origins)
            if opcode in ("s_branch", "s_endpgm"):
                break
            if index + 1 in entries:
                flow_into(index + 1, origins)
                break
    return set().union(*sizes.values())


def test_a_narrow_load_is_followed_around_a_loop_to_its_dot():
    listing = (
        "\tglobal_load_dwordx4 v[0:3], v[8:9], off // 00:\n"
        "\tglobal_load_ushort v4, v[8:9], off // 08:\n"
        "\tv_dual_mov_b32 v7, 0 :: v_dual_and_b32 v6, 15, v5 // 10:\n"
        "\tv_dot4_i32_i8 v7, v2, v6, v4 // 18:\n"
        "\tglobal_load_b32 v5, v[8:9], off // 20:\n"
        "\ts_cbranch_scc1 65529 // 28:\n"
        "\ts_endpgm // 2C:\n"
    )
    assert loads_feeding_dots(parse_instructions(listing)) == {16, 4}


@pytest.mark.parametrize(("load", "sizes"), [("dwordx2 v[0:1]", {4}), ("dwordx4 v[0:3]", {16})])
def test_an_index_counts_for_a_codebook_but_not_for_an_experts_weights(load, sizes):
    listing = (
        "\tglobal_load_dword v4, v[8:9], off // 00:\n"
        f"\tglobal_load_{load}, v4, s[0:1] // 08:\n"
        "\tv_dot4_i32_i8 v7, v0, v6, 0 // 10:\n"
        "\ts_endpgm // 18:\n"
    )
    assert loads_feeding_dots(parse_instructions(listing), codebooks=True) == sizes


@pytest.fixture(scope="module", params=CASES)
def compiled(request, workspace, tmp_path_factory):
    target, toolchain, shape, flags = request.param
    require_toolchain(toolchain)
    flags = ("--toolchain", toolchain, "-ub", CHUNK, *flags.split())
    artifact = workspace.compile(workspace.real_size(shape), *flags, device=target)
    kernels, _ = extract(artifact, tmp_path_factory.mktemp("code"))
    return target, shape, kernels


def test_no_kernel_uses_scratch_or_spills(compiled):
    _, _, kernels = compiled
    keys = ["private_segment_fixed_size", "vgpr_spill_count", "sgpr_spill_count"]
    assert kernels
    assert {
        (k.name, key): k.metadata[key] for k in kernels for key in keys if k.metadata[key]
    } == {}
    assert [kernel.name for kernel in kernels if kernel.uses("scratch_")] == []


def test_quantized_matrix_vector_kernels_feed_dots_from_16_byte_loads(compiled):
    _, shape, kernels = compiled
    matmuls = [k for k in kernels if re.fullmatch(r"matmul_(\w+_)?i?q\d\w*_r[18](_\d+)?", k.name)]
    assert bool(matmuls) == bool(re.search(r"-i?q\d", shape))
    found = {k.name: loads_feeding_dots(k.instructions, "_iq" in k.name) for k in matmuls}
    # IQ3_S may use 2-byte loads too: its blocks have 110 bytes, and 8 bytes of their signs come
    # after the last whole 16.
    assert {n: s for n, s in found.items() if s - ({2} if "iq3_s" in n else set()) != {16}} == {}


def test_prefill_matmuls_use_the_matrix_unit_or_else_dots(compiled):
    target, _, kernels = compiled
    matmuls = [
        k
        for k in kernels
        if re.fullmatch(rf"(matmul|attention|split_attention|score_blocks)\w*_r{CHUNK}\w*", k.name)
    ]
    assert len(matmuls) >= 4
    assert [k.name for k in matmuls if not k.uses(PREFILL_INSTRUCTIONS[target])] == []


@pytest.mark.parametrize("target", ["gfx1151", "gfx942"])
def test_the_report_agrees_with_llvm(workspace, tmp_path, target):
    artifact = workspace.artifact("small.gguf", device=target)
    kernels, report = extract(artifact, tmp_path)
    keys = {
        "threads": "max_flat_workgroup_size",
        "wave_size": "wavefront_size",
        "vgprs": "vgpr_count",
        "agprs": "agpr_count",
        "sgprs": "sgpr_count",
        "lds_bytes": "group_segment_fixed_size",
        "scratch_bytes": "private_segment_fixed_size",
        "vgpr_spills": "vgpr_spill_count",
        "sgpr_spills": "sgpr_spill_count",
    }
    assert {row["name"]: [row[key] for key in keys] for row in report} == {
        kernel.name: [kernel.metadata.get(key, 0) for key in keys.values()] for kernel in kernels
    }

    lines = [line.split() for line in run("ds4-inspect", artifact, "--kernels").stdout.splitlines()]
    for row in report:
        occupancy = row["occupancy"]
        numbers = [row[key] for key in ["threads", "vgprs", "agprs", "sgprs", "lds_bytes"]]
        [line] = [line for line in lines if line[:2] == [target, row["name"]]]
        assert line[2:7] == list(map(str, numbers))
        assert line[9] == f"{occupancy['waves_per_simd']}/{occupancy['most_waves_per_simd']}"
        assert line[10:] == [str(row["blocks"]), str(row["resident_blocks"]), row["resident_limit"]]


@pytest.mark.parametrize("target", ["gfx1151", "gfx942"])
def test_the_reported_grids_and_resident_blocks_are_those_of_llvm(workspace, target):
    """This also shows that scripts/predict compiles a kernel as ds4-compile does."""
    report = inspect(workspace.artifact("small.gguf", device=target))["machine_code"]
    model = workspace.case("small.gguf").path
    hip = run("ds4-compile", model, "--device", target, "--emit", "hip").stdout
    limits = {row["resident_limit"]: row for row in report}
    assert {"waves", "LDS"} <= set(limits)
    for row in limits.values():
        source = source_of(hip, row["name"])
        assert row["blocks"] == sum(map(int, re.findall(r"index - \d+; block < (\d+)", source)))
        code = compile_kernel(source, target)
        assert code.number("NumVgprs") == row["vgprs"]
        assert row["resident_blocks"] == code.resident_blocks(CARDS[target], row["threads"])
