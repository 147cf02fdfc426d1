"""Each variant of each kernel template agrees with its CPU twin, as AMD code in the simulator."""

import re

import pytest

from amd.kernel_cases import (
    AS_IF_WIDE,
    CACHE_TARGETS,
    EXACT_TARGETS,
    KERNEL_CASES,
    MANY_SEQUENCES,
    MATRIX_TARGETS,
)
from amd.variants import variants_in
from models.model_files import write_gguf
from models.tiny_models import MODELS, random_tensor
from support.amd import FAMILIES, assert_all_agree
from support.harness import DRAFT_SHAPE, SHAPES, SMALL_CHUNKS, choose, inspect, run

# By default each model runs on one GPU family, and each family runs at least one model.
DEFAULT_RUNS = [
    ("formats", "gfx1031"),
    ("llama", "gfx1201"),
    ("gemma", "gfx942"),
    ("qwen", "gfx906"),
    ("deepseek", "gfx1151"),
    ("llama-exact", "gfx906"),
    ("llama-caches", "gfx1201"),
]
ALL_RUNS = [(name, target) for name, case in KERNEL_CASES.items() for target in case.targets]


@pytest.mark.parametrize(("name", "target"), choose(ALL_RUNS, DEFAULT_RUNS))
def test_every_kernel_agrees_with_its_twin(workspace, simulate, name, target):
    artifact = KERNEL_CASES[name].artifact(workspace, target)
    simulate(target)
    assert_all_agree(artifact)


@pytest.mark.parametrize(("name", "target"), choose(ALL_RUNS, DEFAULT_RUNS))
def test_the_schedules_bound_the_lds_of_the_machine_code(workspace, name, target):
    case = KERNEL_CASES[name]
    flags = ("--device", target, "--precision", case.precision, *case.flags, "--emit", "planned")
    planned = run("ds4-compile", case.file(workspace), *flags).stdout
    bodies = dict(re.findall(r"^  plan.kernel @(\w+)(.*?)^  \}", planned, re.M | re.S))
    kernels = inspect(case.artifact(workspace, target))["machine_code"]
    assert {kernel["name"] for kernel in kernels} == set(bodies)
    for kernel in kernels:
        pattern = r"#plan.schedule<(\w+) ([^>]*?), resident [^>]*lds = (\d+)"
        parts = re.findall(pattern, bodies[kernel["name"]])
        # The results of a map share one bound.
        of_map = max((int(lds) for template, _, lds in parts if template == "map"), default=0)
        bound = of_map + sum(int(lds) for template, _, lds in parts if template != "map")
        # Parts with the same tile are one instance of their template, and so declare its LDS once.
        declared = of_map + sum(int(lds) for template, _, lds in set(parts) if template != "map")
        padding = sum(map(int, re.findall(r"padding = (\d+)", bodies[kernel["name"]])))
        assert kernel["lds_bytes"] <= bound + padding, kernel["name"]
        assert declared + padding <= kernel["lds_bytes"] + 8192, kernel["name"]


@pytest.mark.full
def test_small_weights_survive_the_matrix_unit_of_gfx90a(workspace, simulate, tmp_path):
    """Nearly half of these weights would be subnormal in f16, which gfx90a takes as zero."""
    model = MODELS["small"]
    small = random_tensor(model.random("small weights"), "Q6_K", (model.ffn, model.width), 1e-4)
    path = tmp_path / "model.gguf"
    write_gguf(model, path, tensors={"blk.0.ffn_up.weight": small, "blk.0.ffn_gate.weight": small})
    simulate("gfx90a")
    assert_all_agree(workspace.compile(path, *SMALL_CHUNKS, *AS_IF_WIDE, device="gfx90a"))


def real_builds(workspace, target):
    """Yields each real shape, and some again with the flags that bring in other variants."""
    yield from ((shape,) for shape in SHAPES)
    yield "deepseek-v4-flash-q2q4", "--mtp", workspace.real_size(DRAFT_SHAPE)
    if target in MATRIX_TARGETS:
        yield "llama-3.2-1b-q4_k_m", *MANY_SEQUENCES
    if target in EXACT_TARGETS:
        yield "llama-3.2-1b-q4_k_m", "--precision", "exact"
        yield "deepseek-v4-flash-q2", "--precision", "exact"
    if target in CACHE_TARGETS:
        yield "llama-3.2-1b-q4_k_m", "-ctk", "q8_0", "-ctv", "q4_0"
        yield "gemma-4-e2b-q8_0", "-ctk", "q4_0", "-ctv", "q8_0"
        yield "deepseek-v4-flash-q2", "-ctk", "fp8"


def variants_of(model, device, *flags):
    return variants_in(
        run("ds4-compile", model, "--device", device, *flags, "--emit", "hip").stdout
    )


@pytest.mark.parametrize("target", choose(zip(FAMILIES), [("gfx906",), ("gfx1201",)]))
def test_the_cases_hold_every_variant_of_the_real_models(workspace, target):
    covered = set()
    for case in KERNEL_CASES.values():
        if target in case.targets:
            flags = ("--precision", case.precision, *case.flags)
            covered |= variants_of(case.file(workspace), target, *flags)
    missing = {}
    for shape, *flags in real_builds(workspace, target):
        # A given chunk and context spare the planner its search for them.
        flags += ["--ubatch", 512, "--ctx", 8192]
        used = variants_of(workspace.real_size(shape), f"{target}:512GiB", *flags)
        assert used
        missing |= dict.fromkeys(used - covered, shape)
    lines = [f"{variant} (in {shape})" for variant, shape in sorted(missing.items())]
    assert not missing, "\n".join(["no model of kernel_cases.py has these variants:", *lines])


def test_variants_differ_by_format_and_not_by_size(workspace):
    """If `variants_in` misread the emitted source, the test of coverage could pass wrongly."""
    flags = ("gfx1201", *AS_IF_WIDE, "--ubatch", 32)
    small = workspace.case("small.gguf").path
    plain = variants_of(small, *flags)
    assert plain >= {
        "matMul: Q5_K, byte inputs",
        "matMul: Zipped, one format",
        "skinnyMatMul: Q5_K, interleaved inputs",
        "matVec: ByRows, runPrologue, byte inputs",
        "matVec: several rows, byte inputs, 2 panels a lane",
        "matVec: prologue, sums over a thread block, byte inputs",
        "matrixAttention: cached, unselected, no sinks, no window",
        "map: reads, Q5_K",
    }
    assert variants_of(small, "gfx1201", *AS_IF_WIDE, "--ubatch", 48, "--ctx", 100) == plain
    quantized = variants_of(small, *flags, "-ctk", "q4_0")
    assert "matrixSplitAttention: QuantizedRow 4" in quantized - plain
