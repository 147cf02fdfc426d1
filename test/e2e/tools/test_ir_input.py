"""ds4-compile takes printed IR: unedited it gives the model's artifact, and edits are checked."""

import itertools
import json
import re
import shutil

import pytest

from models.families import FAMILY_MODELS
from models.model_files import write_gguf
from models.tiny_models import MODELS
from support.harness import (
    ONE_ISA,
    SMALL_CHUNKS,
    choose,
    device_flags,
    plan_of,
    refusal,
    relative_errors,
    run,
)
from support.serving import Server, cached_tokens

STAGES = ["graph", "placed", "fused", "planned"]
PIPELINES = ["--ds4-placement", "--ds4-fusion", "--ds4-planning"]
FAMILIES = ["small", "qwen2", "qwen3", *FAMILY_MODELS]
CPU = ("--device", "cpu:1GiB", "--precision", "exact", *SMALL_CHUNKS, *ONE_ISA)
CLANG = ("--toolchain", "clang", *ONE_ISA)


def emit(model, stage, *flags):
    return run("ds4-compile", model, *flags, "--emit", stage).stdout


def optimize(text, *flags):
    return run("ds4-opt", *flags, stdin=text).stdout


def edited(text, pattern, replacement):
    result = re.sub(pattern, replacement, text)
    assert result != text, pattern
    return result


@pytest.fixture
def save(tmp_path):
    def save(text):
        (tmp_path / "stage.mlir").write_bytes(text.encode())
        return tmp_path / "stage.mlir"

    return save


@pytest.fixture
def build(tmp_path):
    """Gives a function that compiles a model or a stage to a new file."""
    numbers = itertools.count()

    def build(source, *flags):
        artifact = tmp_path / f"{next(numbers)}.ds4bin"
        run("ds4-compile", source, "-o", artifact, *flags)
        return artifact

    return build


@pytest.fixture
def model(workspace):
    return workspace.case("small.gguf").path


def assert_same_bytes(artifact, expected, what):
    is_same = artifact.read_bytes() == expected.read_bytes()
    assert is_same, what


def tight_split(model, *flags):
    """Returns flags for the CPU, and a GPU that holds its scratch and two thirds of the rest."""
    flags = ("--ctx", 256, *SMALL_CHUNKS, *CLANG, *flags)
    (whole,) = plan_of(model, "--device", "gfx1201", *flags)["devices"]
    budget = whole["total_bytes"] - (whole["total_bytes"] - whole["scratch_bytes"]) // 3
    flags = (*device_flags(f"gfx1201:{budget}B", "cpu:1GiB"), *flags)
    assert len(plan_of(model, *flags)["devices"]) == 2
    return flags


def check_stages(save, build, model, flags):
    expected = build(model, *flags)
    texts = [emit(model, stage, *flags) for stage in STAGES]
    for stage, text in zip(STAGES, texts, strict=True):
        assert_same_bytes(build(save(text)), expected, stage)
    for pipeline, (before, after) in zip(PIPELINES, itertools.pairwise(texts), strict=True):
        is_same = optimize(before, pipeline) == after
        assert is_same, pipeline


@pytest.mark.parametrize(
    ("family", "layout"),
    choose(
        itertools.product(FAMILIES, ["one", "split"]),
        [("small", "split"), ("qwen35", "one"), ("gemma4", "one"), ("deepseek4", "one")],
    ),
)
def test_each_stage_gives_the_artifact_of_the_model(workspace, save, build, family, layout):
    model = workspace.case(f"{family}.gguf").path
    check_stages(save, build, model, CPU if layout == "one" else tight_split(model))


VARIANTS = {
    "folder": ("small.hf", CPU),
    "shards": ("conformance-qwen35moe", CPU),
    "defaults": ("small.gguf", ("--device", "cpu:1GiB", *ONE_ISA)),
    "ngram": ("small.gguf", (*CPU, "--draft", "ngram", "--draft-max", 3)),
    "mtp": ("qwen35moe.gguf", (*CPU, "--mtp")),
    "cache": ("small.gguf", (*CPU, "-ctk", "q8_0", "-ctv", "q4_0", "-np", 3)),
    "warning": ("small.gguf", (*CPU, "--ctx", 600)),
    "embedded": ("small.gguf", (*CPU, "--embed-weights")),
    "cpu-moe": (
        "qwen3moe.gguf",
        (*device_flags("gfx1201:1GiB", "cpu:1GiB"), "--cpu-moe", "-ub", 512, *CLANG),
    ),
}


@pytest.mark.parametrize(
    "variant",
    choose([(name,) for name in VARIANTS], [("folder",), ("ngram",), ("warning",)]),
)
def test_the_flags_travel_with_a_stage(workspace, save, build, variant):
    name, flags = VARIANTS[variant]
    check_stages(save, build, workspace.case(name).path, flags)


@pytest.mark.full
def test_a_separate_draft_file_travels_with_a_stage(workspace, save, build):
    model = workspace.case("conformance-deepseek4").path
    check_stages(save, build, model, (*CPU, "--mtp", model.with_name("mtp.gguf")))


@pytest.mark.parametrize(
    ("shape", "devices"),
    choose(
        [
            ("llama-3.2-1b-q4_k_m", ("gfx1201:600MiB", "cpu:8GiB")),
            ("qwen3.6-35b-a3b-q4_k_m", ("gfx1201:12GiB", "cpu:64GiB")),
            ("gemma-4-31b-q4_k", ("gfx1031:12GiB", "gfx906:16GiB")),
            ("deepseek-v4-flash-q2", ("gfx1201:16GiB", "cpu:128GiB")),
        ],
        [("llama-3.2-1b-q4_k_m", ("gfx1201:600MiB", "cpu:8GiB"))],
    ),
)
def test_the_graph_of_a_real_model_holds_the_chosen_plan(workspace, save, shape, devices):
    """The compiler chooses the context, the chunk, the split and the streaming of weights."""
    model, flags = workspace.real_size(shape), device_flags(*devices)
    graph, planned = emit(model, "graph", *flags), emit(model, "planned", *flags)
    assert ("plan.copy_weight" in planned) == devices[-1].startswith("cpu")
    is_same = optimize(graph, *PIPELINES) == planned
    assert is_same
    assert plan_of(save(graph)) == plan_of(model, *flags)


@pytest.mark.parametrize(
    "family", choose([("small",), ("deepseek4",), ("gemma4-moe",)], [("small",)])
)
def test_compiling_continues_after_any_pass(workspace, save, family):
    model = workspace.case(f"{family}.gguf").path
    flags = tight_split(model)
    text, planned = emit(model, "graph", *flags), emit(model, "planned", *flags)
    pipeline = run("ds4-opt", *PIPELINES, "--dump-pass-pipeline", stdin=text).stderr
    passes = re.findall(r"ds4-[a-z-]+", pipeline)
    assert len(passes) > 20
    for name in passes:
        text = optimize(text, f"--{name}")
        is_same = emit(save(text), "planned") == planned
        assert is_same, name


FORMS = {
    "generic": lambda text: optimize(text, "--mlir-print-op-generic"),
    "locations": lambda text: optimize(text, "--mlir-print-debuginfo"),
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("stage", ["graph", "planned"])
def test_the_form_of_the_text_changes_nothing(model, save, build, stage, form):
    text = FORMS[form](emit(model, stage, *CPU))
    assert_same_bytes(build(save(text)), build(model, *CPU), form)


def test_flags_for_the_code_apply_as_they_do_to_a_model(model, save, build):
    plain = ("--device", "cpu:1GiB", "--precision", "exact", *SMALL_CHUNKS)
    stage, code = save(emit(model, "fused", *plain)), (*CLANG, "--embed-weights")
    assert_same_bytes(build(stage, *code), build(model, *plain, *code), code)
    assert emit(stage, "hip") == emit(model, "hip", *plain)
    assert "cannot go back" in refusal("ds4-compile", stage, "--emit", "placed")


@pytest.mark.parametrize("flag", ["--ctx=64", "--device=cpu", "--cpu-moe", "--twin=cpu"])
def test_a_flag_that_the_stage_has_settled_is_refused(model, save, flag):
    message = refusal("ds4-compile", save(emit(model, "graph", *CPU)), flag, status=2)
    assert message.startswith(flag.partition("=")[0] + ": a .mlir file has settled this")


def test_one_of_several_plans_is_refused(model, save, tmp_path):
    stage = save(emit(model, "graph", *CPU, "--target", "gfx906"))
    assert "without --target" in refusal("ds4-compile", stage, "-o", tmp_path / "out.ds4bin")


def test_a_model_that_moved_or_changed_is_refused_with_a_remedy(model, save, tmp_path):
    copy = shutil.copy(model, tmp_path / "first.gguf")
    text = emit(copy, "planned", *CPU)
    moved = copy.rename(tmp_path / "second.gguf")
    assert "correct the path" in refusal("ds4-compile", save(text), "--plan-only")
    text = edited(text, "first.gguf", "second.gguf")
    assert plan_of(save(text)) == plan_of(moved, *CPU)
    write_gguf(MODELS["small"], moved, metadata={"general.name": "other"})
    assert "has changed since" in refusal("ds4-compile", save(text), "--plan-only")
    assert "other" in json.dumps(plan_of(save(edited(text, r'fingerprint = "\w+", ', ""))))


def test_a_syntax_error_names_its_place(model, save):
    lines = emit(model, "graph", *CPU).splitlines()
    stage = save("\n".join([*lines[:20], "  ?", *lines[20:]]))
    assert re.match(rf"{stage}:2[01]:\d+: ", refusal("ds4-compile", stage, "--plan-only"))


# Each edit has the stage of the IR, a pattern, what replaces all its matches, and a part of the
# expected error.
WRONG_EDITS = {
    "no model": ("graph", r'model = "[^"]*", ', "", "names no model"),
    "a misspelt field": ("graph", "saved_chunk", "saved_chunks", "has no field 'saved_chunks'"),
    "a field's type": ("graph", r"saved_chunk = 32 : i64", "saved_chunk = []", "be an integer"),
    "an unknown flag": ("graph", '"--precision"', '"--precise"', "--precise"),
    "an unknown pass": ("fused", "ds4-merge-maps", "ds4-other", "not a pass of the pipeline"),
    "an unknown target": ("planned", '"cpu"', '"gfx1"', "gfx1"),
    "a huge context": ("graph", r"positions = \d+", f"positions = {2**60}", "over the limit"),
    "too much context": ("graph", r"positions = \d+", f"positions = {2**23}", "ends past"),
    "a small budget": ("planned", r"budget \d+", "budget 4096", "ends past"),
    "a longer context": ("planned", r"positions = \d+", "positions = 1024", "earlier stage"),
    "a shorter context": ("planned", r"positions = \d+", "positions = 64", "earlier stage"),
    "a longer chunk": (
        "fused",
        ", chunk = 32",
        ", chunk = 64",
        "no prefill entry 'forward' for 64",
    ),
    "a shorter chunk": ("fused", ", chunk = 32", ", chunk = 16", "at most the chunk of 16"),
    "an entry's kind": ("fused", "ds4.prefill, ", "", "is a decode entry"),
    "a kernel's kind": ("planned", " prefill rows ", " rows ", "another kind of entry"),
    "overlapping scratch": ("planned", r"(alloc size \d+ offset) \d+", r"\1 0", "overlaps"),
    "a weight's name": ("graph", "output_norm", "other_norm", "has no tensor 'other_norm"),
    "a buffer's source": ("planned", '"output_norm', '"other_norm', "has no tensor 'other_norm"),
    "a weight's type": ("graph", 'encoding<"F32">', 'encoding<"F16">', "cannot convert"),
    "a kernel's weight type": ("planned", 'encoding<"F32">', 'encoding<"F16">', "cannot convert"),
    "a weight's shape": ("planned", '"blk.0.ffn_down', '"blk.0.attn_k', "cannot convert"),
    "a missing entry": ("graph", "@sample", "@other", "no entry 'sample'"),
    "a missing port": ("placed", '"tokens"', '"other"', "no port 'tokens'"),
    "a missing drafter": ("graph", '"--precision"', '"--mtp", "--precision"', "no entry 'draft'"),
    "an entry without a name": ("planned", 'ds4.entry = "head", ', "", "needs a ds4.entry"),
}


@pytest.mark.parametrize("name", WRONG_EDITS)
def test_a_wrong_edit_is_refused(workspace, model, save, tmp_path, name):
    stage, pattern, replacement, cause = WRONG_EDITS[name]
    printed = workspace.once(
        f"small-{stage}.mlir", lambda path: path.write_text(emit(model, stage, *CPU))
    )
    text, output = edited(printed.read_text(), pattern, replacement), tmp_path / "out.ds4bin"
    assert cause in refusal("ds4-compile", save(text), "-o", output)
    assert not output.exists()


def test_an_edited_placement_is_followed(model, save):
    flags = (*device_flags("gfx906:1GiB", "gfx1201:1GiB"), "-ts", "1,1")
    text = emit(model, "graph", *flags)
    assert len(plan_of(save(text))["devices"]) == 2
    text = edited(text, r"(?<=devices = array<i32:)[^>]*", lambda m: m[0].replace("0", "1"))
    assert [device["target"] for device in plan_of(save(text))["devices"]] == ["gfx1201"]


def test_a_graph_that_did_not_fit_compiles_with_a_larger_budget(model, save):
    text = emit(model, "graph", "--device", "cpu:4KiB", "--ctx", 64)
    assert "ends past" in refusal("ds4-compile", save(text), "--plan-only")
    assert plan_of(save(edited(text, "budget 4096", f"budget {2**30}")))["context"] == 64


def test_an_edited_graph_runs_as_edited_and_shares_no_snapshot(workspace, save, build, tmp_path):
    """A model whose file has the wrong epsilon gives the reference once its graph is corrected."""
    case, wrong = workspace.case("small.gguf"), tmp_path / "wrong.gguf"
    write_gguf(MODELS["small"], wrong, metadata={"llama.attention.layer_norm_rms_epsilon": 0.5})
    text = emit(wrong, "graph", *CPU)
    plain = build(save(text))
    corrected = build(save(edited(text, r"eps 5.0+e-01", "eps 1.0e-05")))

    def error(artifact):
        return relative_errors(workspace.logits(artifact, case.tokens), case.logits).max()

    def resumed(artifact):
        with Server("-m", artifact, "--kv-disk-dir", tmp_path / "snapshots") as server:
            return cached_tokens(server.complete(case.tokens * 4, max_tokens=1))

    assert error(corrected) <= 1e-4 < error(plain)
    assert [resumed(plain), resumed(corrected)] == [0, 0]
    assert resumed(plain) > 0
    assert "more than schedules was edited" in refusal("ds4-run", corrected, "--self-test")


def test_the_self_test_takes_an_artifact_from_a_stage(model, save, build):
    text = edited(emit(model, "planned", *CPU), r"budget \d+", f"budget {2**29}")
    assert "kernels agree" in run("ds4-run", build(save(text)), "--self-test").stdout
