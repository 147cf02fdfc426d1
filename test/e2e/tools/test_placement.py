"""Where the planner puts real models, and what it says when they do not fit."""

import itertools
import json
import re
import shlex

import numpy as np
import pytest

from support.harness import ROOT, SHAPES, choose, device_flags, plan_of, refusal, run
from synth_gguf import byte_size

GIB = 2**30
LLAMA, MIXTURE, DEEPSEEK = "llama-3.1-8b-q4_k_m", "qwen3.6-35b-a3b-q4_k_m", "deepseek-v4-flash-q2"


@pytest.fixture
def place(workspace):
    def place(shape, devices, *flags):
        report = plan_of(workspace.real_size(shape), *device_flags(*devices), *flags)
        for device in report["devices"]:
            assert device["total_bytes"] <= (device["budget_bytes"] or device["total_bytes"])
        return report

    return place


def holdings(report):
    return [(device["name"], device["holds"]) for device in report["devices"]]


def needed_bytes(shape):
    """Sums the file's tensors, without draft layers or the K and V of layers that share a cache."""
    description = json.loads((ROOT / f"test/data/shapes/{shape}.json").read_text())
    settings = {key.partition(".")[2]: value for key, (_, value) in description["metadata"].items()}
    drafts = {name.split(".")[1] for name, *_ in description["tensors"] if ".nextn." in name}
    first_sharing = settings["block_count"] - settings.get("attention.shared_kv_layers", 0)

    def is_needed(name):
        kind, layer, part = [*name.split("."), ""][:3]
        if kind != "blk":
            return True
        return layer not in drafts and (
            int(layer) < first_sharing or part not in ("attn_k", "attn_v", "attn_k_norm")
        )

    return sum(byte_size(*layout) for name, *layout in description["tensors"] if is_needed(name))


LAYOUTS = ["one", "three", "gpu-cpu"]


@pytest.mark.parametrize(
    ("shape", "layout"),
    choose(itertools.product(SHAPES, LAYOUTS), [*zip(SHAPES, itertools.cycle(LAYOUTS))]),
)
def test_weights_exist_once_and_scratch_is_near_its_bound(place, shape, layout):
    needed = needed_bytes(shape)
    devices, flags = {
        "one": (["gfx1151"], []),
        "three": (["gfx906"] * 3, ["-ts", "1,1,1"]),
        "gpu-cpu": ([f"gfx1201:{needed // 2}B", "cpu:512GiB"], ["--ctx", 4096]),
    }[layout]
    report = place(shape, devices, *flags)
    assert len(report["devices"]) == len(devices)
    assert sum(d["weights_bytes"] for d in report["devices"]) == pytest.approx(needed, rel=0.005)
    for device in report["devices"]:
        assert 1 <= device["scratch_bytes"] / device["scratch_lower_bound_bytes"] <= 1.05


def test_a_tied_embedding_on_two_devices_is_listed_apart(place):
    """The embedding of Llama 3.2 1B has 128256 weight rows of 2048 values."""
    first, last = place("llama-3.2-1b-bf16", ["gfx906"] * 2, "-ts", "1,1")["devices"]
    assert first["repeated_weights_bytes"] == 0
    assert last["repeated_weights_bytes"] == pytest.approx(128256 * 2048 * 2, rel=1e-4)


@pytest.mark.parametrize(
    ("devices", "chosen"),
    [
        (["cpu:64GiB", "gfx1201:16GiB", "gfx1103:32GiB"], "gfx1201"),
        (["gfx906:32GiB"] * 3, "gfx906"),
        (["gfx1201:1MiB", "cpu:64GiB"], "cpu"),
    ],
)
def test_one_device_is_used_when_it_is_enough(place, devices, chosen):
    report = place(LLAMA, devices)
    assert [device["name"] for device in report["devices"]] == [chosen]
    assert report["stages"] == [report["stages"][0] | {"inputs": 0, "input_bytes_per_token": 0}]


def test_the_faster_gpu_is_filled_first(place):
    slow, fast = place("gemma-4-31b-q4_k", ["gfx1031:24GiB", "gfx906:16GiB"], "-c", 4096)["devices"]
    assert fast["total_bytes"] > 15.5 * GIB
    assert slow["total_bytes"] < 5 * GIB


def test_equal_gpus_get_even_runs_and_no_more_of_them_than_needed(place):
    report = place(DEEPSEEK, ["gfx906:32GiB"] * 8, "-c", 4096)
    sizes = [device["total_bytes"] for device in report["devices"]]
    assert len(sizes) == len(report["stages"]) == 3
    assert max(sizes) - min(sizes) < 3 * GIB


@pytest.mark.parametrize(
    ("budget", "on_cpu"),
    [
        (None, "token_embd"),
        ("12GiB", r"token_embd; the experts of layers [-, \d]+"),
        ("2GiB", r"token_embd; .*layers.*"),
    ],
)
def test_tables_leave_first_then_experts_then_layers(place, budget, on_cpu):
    whole = place(MIXTURE, ["gfx1201"], "-c", 4096)["devices"][0]["total_bytes"]
    budget = budget or f"{whole - 1}B"
    gpu, cpu = place(MIXTURE, [f"gfx1201:{budget}", "cpu:64GiB"], "-c", 4096)["devices"]
    assert re.fullmatch(on_cpu, cpu["holds"])
    assert gpu["budget_bytes"] - gpu["total_bytes"] < 0.6 * GIB


def test_a_card_gives_its_experts_to_a_slower_gpu_before_the_cpu(place):
    report = place(DEEPSEEK, ["gfx1201:16GiB", "gfx1151:96GiB", "cpu:96GiB"], "-c", 4096)
    held = dict(holdings(report))
    assert "the experts of" in held["gfx1151"]
    assert "layer" not in held.get("cpu", "")


def test_memory_that_a_gpu_shares_with_its_host_is_counted_once(workspace, place):
    flags = ("--plan-only", "-c", 4096, *device_flags("gfx1151:16GiB", "cpu:16GiB"))
    assert "that they share" in refusal("ds4-compile", workspace.real_size(MIXTURE), *flags)
    assert len(place(MIXTURE, ["gfx1201:16GiB", "cpu:16GiB"], "-c", 4096)["devices"]) == 2
    assert len(place(MIXTURE, ["a/gfx1151:16GiB", "b/cpu:16GiB"], "-c", 4096)["devices"]) == 2


def test_tensor_split_divides_the_layers_as_llama_cpp_does(place):
    assert holdings(place(LLAMA, ["gfx906", "gfx1031", "gfx1201"], "-ts", "3,0,1")) == [
        ("gfx906", "token_embd; layers 0-24"),
        ("gfx1201", "output; layers 25-31"),
    ]


def test_n_cpu_moe_moves_exactly_those_experts(place):
    assert holdings(place(MIXTURE, ["gfx1201", "cpu:512GiB"], "-ncmoe", 5))[1] == (
        "cpu",
        "the experts of layers 0-4",
    )
    assert place(MIXTURE, ["gfx1201", "cpu:512GiB"], "--cpu-moe")["devices"][1]["holds"].endswith(
        "0-39"
    )


@pytest.mark.parametrize(("shape", "width"), [(DEEPSEEK, 4096), (MIXTURE, 2048)])
def test_experts_get_their_input_and_routing_but_no_residual(place, shape, width):
    """Both models score 256 experts and choose at most 8."""
    report = place(shape, ["gfx1201", "cpu:512GiB"], "-c", 4096, "--cpu-moe")
    received = [s["input_bytes_per_token"] for s in report["stages"] if s["device"] == 1]
    assert 4 * width < max(received) <= 4 * (width + 256 + 8)


def test_long_chunks_stream_the_cpus_weights_and_short_ones_do_not(place):
    flags = (MIXTURE, ["gfx1201:12GiB", "cpu:64GiB"], "-c", 4096)
    long = place(*flags, "-ub", 2048)
    assert 0.9 < long["prefill"]["streamed_bytes"] / long["devices"][1]["weights_bytes"] <= 1
    assert place(*flags, "-ub", 32)["prefill"]["streamed_bytes"] == 0


def test_streamed_experts_alternate_with_those_that_stay(place):
    cpu = place(MIXTURE, ["gfx1201:14GiB", "cpu:64GiB"], "-c", 4096, "-ub", 2048)["devices"][1]
    runs = re.findall(r"(\d+)(?:-(\d+))?", cpu["holds"])
    layers = [layer for a, b in runs for layer in range(int(a), int(b or a) + 1)]
    # Over a third of the 40 layers leave, so even spacing skips two or three at a time.
    assert 13 < len(layers) < 20
    assert np.diff([-1, *layers, 40]).max() <= 4


def test_a_plan_without_room_to_copy_ahead_still_streams(place):
    flags = ("-c", 4096, "-ub", 2048, "--cpu-moe")
    roomy = place(MIXTURE, ["gfx1201:16GiB", "cpu:64GiB"], *flags)
    gpu = roomy["devices"][0]
    # The embedding table may leave too, and it takes 248320 * 2048 * 34 / 32 bytes.
    tight = place(MIXTURE, [f"gfx1201:{gpu['total_bytes'] - 540344321}B", "cpu:64GiB"], *flags)
    assert tight["devices"][0]["scratch_bytes"] < gpu["scratch_bytes"]
    assert tight["prefill"]["streamed_bytes"] == roomy["prefill"]["streamed_bytes"] > 0
    seconds = [plan["prefill"]["predicted_seconds_per_token"] for plan in (roomy, tight)]
    assert seconds[0] < seconds[1]


def test_ctx_max_is_the_largest_that_fits_several_devices(workspace, place):
    devices = ["gfx906:4GiB", "gfx1031:5GiB"]
    context = place(LLAMA, devices, "--ctx", "max")["context"]
    assert place(LLAMA, devices, "--ctx", context)["context"] == context
    flags = ("--plan-only", *device_flags(*devices), "--ctx", context + 256)
    assert f"--ctx {context} fits" in refusal("ds4-compile", workspace.real_size(LLAMA), *flags)


@pytest.mark.parametrize(
    ("shape", "devices", "flags", "expected"),
    [
        (LLAMA, ["gfx1031:6GiB"], ["-c", 16384], ["--ctx", "-ctk q8_0", "layers on the CPU"]),
        (MIXTURE, ["gfx1201:16GiB"], ["-c", 8192], ["experts on the CPU"]),
        (MIXTURE, ["gfx1201:8GiB", "cpu:4GiB"], ["-c", 8192], ["--device cpu:"]),
        (LLAMA, ["gfx906:4GiB", "gfx906:4GiB"], ["-c", 32768], ["gfx906 #1", "gfx906 #2", "q8_0"]),
        (LLAMA, ["gfx906:2GiB", "gfx906:8GiB"], ["-ts", "1,1"], ["without --tensor-split"]),
        (LLAMA, ["gfx1031:6GiB"], ["-c", 8192, "-ub", 8192], ["--ubatch"]),
    ],
)
def test_each_remedy_of_a_refusal_compiles(workspace, place, shape, devices, flags, expected):
    model = workspace.real_size(shape)
    message = refusal("ds4-compile", model, "--plan-only", *device_flags(*devices), *flags)
    assert [text for text in expected if text not in message] == []
    shortfall, *remedies = message.strip().split("; ")
    assert "more than its" in shortfall
    assert remedies
    for remedy in remedies:
        if remedy == "it fits without --tensor-split":
            place(shape, devices)
            continue
        change = shlex.split(remedy.removeprefix("adding ").partition(" fits")[0])
        if change[0] == "--device":
            place(shape, [*(d for d in devices if not d.startswith("cpu")), change[1]], *flags)
            continue
        kept = dict(zip(flags[::2], flags[1::2], strict=True))
        kept.pop({"--ctx": "-c", "--ubatch": "-ub"}.get(change[0]), None)
        place(shape, devices, *(word for pair in kept.items() for word in pair), *change)


def test_the_shortfall_is_what_is_missing(workspace, place):
    total = place(LLAMA, ["gfx1031"], "-c", 4096)["devices"][0]["total_bytes"]
    place(LLAMA, [f"gfx1031:{total}B"], "-c", 4096)
    flags = ("--plan-only", "-c", 4096, "--device", f"gfx1031:{total - 300}B")
    assert "which is 300 B more" in refusal("ds4-compile", workspace.real_size(LLAMA), *flags)


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["-ts", "1,1,1"], 1, "has 3 shares, but there are 2 GPUs"),
        (["-ts", "1,x"], 2, "is not a list of shares"),
        (["-ts", "1,"], 2, "is not a list of shares"),
        (["-ts", "0,0"], 2, "must be over 0"),
        (["--n-cpu-moe", 1], 1, "add --device cpu"),
        (["--max-split-inputs", 0], 2, "--max-split-inputs"),
        (device_flags("cpu:1GiB", "cpu:2GiB"), 1, "names cpu twice"),
        (device_flags("a b/gfx906"), 2, "is not the name of a host"),
    ],
)
def test_a_wrong_override_is_named(workspace, flags, status, cause):
    command = (workspace.real_size(MIXTURE), "--plan-only", *device_flags("gfx906", "gfx906"))
    assert cause in refusal("ds4-compile", *command, *flags, status=status)


def test_a_detected_gpu_gives_up_context_before_it_asks_the_cpu(workspace, simulate):
    command = ("ds4-compile", workspace.real_size(LLAMA), "--plan-only", "--json")
    simulate("gfx1031:7GiB")
    result = run(*command)
    (gpu,) = json.loads(result.stdout)["devices"]
    assert gpu["budget_bytes"] == 6.5 * GIB
    assert result.stderr == ""
    (gpu,) = json.loads(run(*command, "--fit-target", 1024).stdout)["devices"]
    assert gpu["budget_bytes"] == 6 * GIB
    simulate("gfx1031:5GiB")
    result = run(*command, "--ctx", 1024)
    assert [device["name"] for device in json.loads(result.stdout)["devices"]] == ["gfx1031", "cpu"]
    assert "so the CPU takes" in result.stderr


def test_another_target_takes_the_place_of_each_gpu(place):
    report = place(LLAMA, ["gfx906:3GiB", "gfx906:3GiB"], "-c", 1024, "--target", "gfx1201,cpu")
    names = [[device["name"] for device in plan["devices"]] for plan in report["plans"]]
    assert names == [["gfx906"] * 2, ["gfx1201"] * 2, ["cpu"]]
