"""Models that are split over simulated GPUs and the CPU."""

import itertools
import json
import subprocess

import numpy as np
import pytest

from support.amd import self_test
from support.harness import BUILD, choose, device_flags, inspect, refusal, run
from support.logits import assert_within_limit, check_all_entries, generate
from support.splits import DEEP, capped, compile_split, deep_artifact, outputs


@pytest.fixture
def report(simulate, tmp_path):
    simulate(report=tmp_path / "report.json")
    return lambda: json.loads((tmp_path / "report.json").read_text())


def alone(workspace, simulate, family):
    """Returns the outputs of the family's deep model on a single GPU."""
    simulate(DEEP[family][1])
    path = workspace.once(
        f"deep-{family}.json",
        lambda path: path.write_text(
            json.dumps(outputs(workspace, deep_artifact(workspace, family, 1)))
        ),
    )
    return tuple(json.loads(path.read_text()))


@pytest.mark.parametrize(
    ("family", "count"),
    choose(
        [("llama", 3), ("llama", 8), ("deepseek4", 2), ("gemma4", 8), ("qwen35moe", 3)],
        [("llama", 3), ("gemma4", 8), ("qwen35moe", 3)],
    ),
)
def test_a_split_changes_no_bit(workspace, simulate, report, family, count):
    expected = alone(workspace, simulate, family)
    artifact = deep_artifact(workspace, family, count)
    simulate(*capped(artifact))
    assert outputs(workspace, artifact) == expected
    assert report()["allocations_after_first_launch"] == report()["leaks"] == 0


@pytest.mark.parametrize("flags", [[], ["--no-peer-copies"]], ids=["direct", "through-the-host"])
def test_packing_inputs_changes_no_bit(workspace, simulate, report, flags):
    expected = alone(workspace, simulate, "gemma4")
    artifact = deep_artifact(workspace, "gemma4", 8, "--max-split-inputs", 1)
    assert max(stage["inputs"] for stage in inspect(artifact)["stages"]) == 1
    assert max(s["inputs"] for s in inspect(deep_artifact(workspace, "gemma4", 8))["stages"]) > 1
    simulate(*capped(artifact))
    assert outputs(workspace, artifact, *flags) == expected
    assert (report()["bytes_from_peers"] == 0) == bool(flags)


# At load, the runtime tests each pair of GPUs with four direct copies: two patterns, each way. The
# fault peer:N corrupts the Nth copy.
@pytest.mark.parametrize("fault", ["peer:1+", "peer:2", "peer:3", "peer:8"])
def test_a_direct_path_that_corrupts_data_is_avoided(workspace, simulate, fault):
    expected = alone(workspace, simulate, "llama")
    artifact = deep_artifact(workspace, "llama", 3)
    simulate(*capped(artifact), fault=fault)
    assert outputs(workspace, artifact) == expected
    result = run("ds4-run", artifact, "--tokens", workspace.token_file([1]), "-n", 1)
    assert result.stderr.count("fail or corrupt data") == (2 if fault.endswith("+") else 1)


def test_corruption_after_the_test_would_show(workspace, simulate):
    expected = alone(workspace, simulate, "llama")
    artifact = deep_artifact(workspace, "llama", 3)
    simulate(*capped(artifact), fault="peer:9+")
    tokens = np.random.default_rng(0).integers(0, 128, 135).tolist()[:70]
    assert workspace.logits(artifact, tokens).view(np.uint32).tolist() != expected[0][:70]


MIXES = {
    "two-targets": (["gfx906", "gfx1201"], []),
    "card-and-integrated": (["gfx1151", "gfx1031"], []),
    "cpu-first": (["cpu", "gfx1201"], []),
    "cpu-last": (["gfx906", "cpu"], []),
    "experts": (["gfx1151", "cpu"], ["--n-cpu-moe", 1]),
}


@pytest.mark.parametrize(
    ("mix", "name", "precision"),
    choose(
        [
            ("two-targets", "mixed.gguf", "fast"),
            ("card-and-integrated", "gemma4.gguf", "fast"),
            ("cpu-last", "mixed.gguf", "exact"),
            ("cpu-first", "mixed.gguf", "fast"),
            ("cpu-first", "qwen35moe.gguf", "fast"),
            ("experts", "qwen35moe.gguf", "exact"),
            ("experts", "gemma4-moe.gguf", "exact"),
        ],
        [("two-targets", "mixed.gguf", "fast"), ("experts", "qwen35moe.gguf", "exact")],
    ),
)
def test_unlike_devices_meet_the_limits(workspace, simulate, report, mix, name, precision):
    case, (devices, flags) = workspace.case(name), MIXES[mix]
    artifact = compile_split(workspace, case.path, devices, *flags, precision=precision)
    simulate(*capped(artifact))
    check_all_entries(workspace, artifact, case, precision)
    assert report()["allocations_after_first_launch"] == report()["leaks"] == 0


@pytest.fixture
def streaming(workspace):
    case = workspace.case("mixed.gguf")
    artifact = compile_split(workspace, case.path, ["cpu", "gfx1201"], "-ts", "1,2")
    assert inspect(artifact)["prefill"]["streamed_bytes"] > 0
    return case, artifact


def test_only_chunks_stream_weights(workspace, simulate, report, streaming):
    case, artifact = streaming
    simulate(*capped(artifact))
    copied = []
    for step in [8, 32]:
        workspace.logits(artifact, case.tokens[:64], "--step", step)
        copied.append(report()["bytes_from_host"])
    streamed = inspect(artifact)["prefill"]["streamed_bytes"]
    assert (copied[1] - copied[0]) / streamed == pytest.approx(2, abs=0.25)


def test_weights_are_copied_beside_the_launches(workspace, simulate, report, streaming):
    """The simulator fails the run if the two queues lack an event between them."""
    case, artifact = streaming
    simulate(*capped(artifact))
    assert_within_limit(workspace.logits(artifact, case.tokens), case, "fast")
    assert report()["waits_between_streams"] > 0


def test_weights_that_cannot_be_pinned_still_stream(workspace, simulate, streaming):
    case, artifact = streaming
    simulate(*capped(artifact), fault="pin:1")
    assert_within_limit(workspace.logits(artifact, case.tokens), case, "fast")
    assert "cannot pin" in run("ds4-run", artifact, "--raw", "-p", "a", "-n", 1).stderr


def test_the_self_test_checks_each_device(simulate, streaming):
    _, artifact = streaming
    simulate("gfx1201")
    output = run("ds4-run", artifact, "--self-test").stdout
    assert f"All {inspect(artifact)['kernels']} kernels agree" in output
    assert " on cpu " in output
    simulate(fault="wrong:matmul:1")
    assert " on gfx1201; do not trust" in self_test(artifact, status=1)[2]


@pytest.mark.parametrize("family", choose(zip(["llama", "qwen35moe"]), [("llama",)]))
def test_sequences_are_kept_apart_on_each_device(workspace, simulate, family):
    artifact = deep_artifact(workspace, family, 3, "-np", 3)
    simulate(*capped(artifact))
    subprocess.run([BUILD / "test/bin/state-check", artifact], check=True)


def test_each_share_finds_a_gpu_that_is_large_enough(workspace, simulate):
    expected = alone(workspace, simulate, "llama")
    artifact = deep_artifact(workspace, "llama", 3, "-ts", "1,3,5")
    simulate(*reversed(capped(artifact)))
    assert outputs(workspace, artifact) == expected


def test_too_few_gpus_are_named(workspace, simulate):
    artifact = deep_artifact(workspace, "llama", 3)
    simulate("gfx1201", "gfx1201")
    message = refusal("ds4-run", artifact, "-p", "a")
    assert "gfx1201 + gfx1201 + gfx1201, but" in message


def test_flags_that_differ_from_the_artifacts_are_refused(workspace, simulate):
    artifact = deep_artifact(workspace, "llama", 3)
    simulate(*capped(artifact))
    command = ("ds4-run", artifact, "--raw", "-p", "a", "-n", 1)
    run(*command, "-ts", "1,1,1", *device_flags("cpu", *reversed(capped(artifact))))
    assert "--tensor-split 1,2,1" in refusal(*command, "-ts", "1,2,1")
    assert "has no plan for" in refusal(*command, *device_flags("gfx1201", "gfx1201"))


@pytest.mark.parametrize("kind", ["launch", "hang"])
def test_a_fault_inside_the_pipeline_ends_in_one_error(workspace, simulate, kind):
    artifact = deep_artifact(workspace, "llama", 3)
    simulate(*capped(artifact), fault=f"{kind}:attention_r32:12")
    flags = ("--tokens", workspace.token_file([1] * 135), "-n", 1, "--gpu-timeout", 0.2)
    assert "gfx1201" in refusal("ds4-run", artifact, *flags)


@pytest.mark.parametrize("layout", ["three-gpus", "streaming"])
def test_each_failed_allocation_is_early_and_frees_everything(
    workspace, simulate, report, streaming, layout
):
    artifact = streaming[1] if layout == "streaming" else deep_artifact(workspace, "llama", 3)
    command = ("ds4-run", artifact, "--raw", "-p", "a", "-n", 1, "--no-peer-copies")
    simulate(*capped(artifact))
    weights = sum(d["weights_bytes"] for d in inspect(artifact)["devices"] if d["target"] != "cpu")
    for occasion in itertools.count(1):
        simulate(fault=f"alloc:{occasion}")
        result = run(*command, status=None)
        if result.returncode == 0:
            break
        (line,) = result.stderr.splitlines()
        assert (result.returncode, result.stdout) == (1, "")
        assert line.startswith("error: ")
        assert "out of memory" in line
        # The simulator writes no report if its first allocation fails. Before a later failure, only
        # small constant tables such as rope's may have been uploaded, and no weights.
        if occasion > 1:
            assert report()["leaks"] == 0
            assert report()["bytes_from_host"] < 2048
    assert occasion > 10
    assert report()["bytes_from_host"] > 0.9 * weights


def test_a_device_that_is_one_byte_short_is_refused(workspace, simulate):
    artifact = deep_artifact(workspace, "llama", 3)
    largest = max(device["total_bytes"] for device in inspect(artifact)["devices"])
    simulate(*[f"gfx1201:{largest - 1}B"] * 3)
    assert "the plan needs" in refusal("ds4-run", artifact, "-p", "a")


# Each cache type is tested in one precision.
CACHES = {"f16": "fast", "q8_0": "fast", "q4_0": "fast", "f32": "exact"}


@pytest.mark.parametrize(
    ("family", "cache"),
    choose(
        [
            *(("llama", cache) for cache in CACHES),
            ("deepseek4", "f16"),
            ("gemma4", "q8_0"),
            ("qwen35moe", "f16"),
        ],
        [("llama", "q4_0"), ("qwen35moe", "f16")],
    ),
)
def test_a_full_context_needs_no_more_than_the_plan(workspace, simulate, report, family, cache):
    model, target = DEEP[family]
    path = workspace.case(f"{model.name.removeprefix('deep-')}.gguf").path
    flags = ("--ctx", 150, "-ctk", cache, "-ctv", cache)
    artifact = compile_split(workspace, path, [target], *flags, precision=CACHES[cache])
    simulate(*capped(artifact))
    prompt = np.random.default_rng(0).integers(0, 128, 140).tolist()
    assert len(generate(workspace, artifact, prompt, 10)) == 10
    assert report()["allocations_after_first_launch"] == 0
    assert report()["allocated_bytes"] == inspect(artifact)["devices"][0]["total_bytes"]
