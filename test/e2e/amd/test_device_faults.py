"""The HIP driver, on the simulator: which device it picks, and how each failure ends."""

import itertools
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from models.tiny_models import MODELS
from support.harness import BUILD, SMALL_CHUNKS, refusal, run

TARGET = "gfx1201"
PROMPT = MODELS["small"].tokens[:3]
GRAPHS = pytest.mark.parametrize("graphs", [[], ["--no-graphs"]], ids=["graphs", "launches"])


@pytest.fixture
def artifact(workspace):
    return workspace.artifact("small.gguf", *SMALL_CHUNKS, device=TARGET)


@pytest.fixture
def simulate(simulate):
    simulate(TARGET)
    return simulate


@pytest.fixture
def generate(workspace, artifact, simulate):
    def generate(*flags, artifact=artifact, prompt=PROMPT, status=0):
        flags = ("--tokens", workspace.token_file(prompt), "-n", 5, "--seed", 1, *flags)
        return run("ds4-run", artifact, "--print-ids", "--ignore-eos", *flags, status=status)

    return generate


def only_error(result):
    [line] = [line for line in result.stderr.splitlines() if not line.startswith("note: loaded")]
    assert line.startswith("error: ")
    return line


@pytest.mark.parametrize("devices", ["gfx1201,gfx1103", "gfx1103,gfx1201"])
def test_the_device_is_picked_by_target(generate, simulate, devices):
    alone = generate().stdout
    simulate(devices)
    assert generate().stdout == alone
    other = devices.split(",").index("gfx1103")
    assert "this machine has gfx1103" in only_error(generate("--gpus", other, status=1))


def test_a_missing_target_is_refused_with_a_command_that_adds_it(
    artifact, generate, simulate, tmp_path
):
    copy = shutil.copy(artifact, tmp_path / "my model.ds4bin")
    simulate("gfx1103,gfx906")
    refused = generate(artifact=copy, status=1)
    assert refused.stdout == ""
    command = shlex.split(only_error(refused).partition("add code for gfx906 with: ")[2])
    run(*command)
    for devices in ["gfx1103,gfx906", TARGET]:
        simulate(devices)
        assert len(generate(artifact=copy).stdout.split()) == 5


def test_graphs_do_not_change_the_tokens(generate):
    prompt = MODELS["small"].tokens[:40]
    tokens = generate(prompt=prompt).stdout
    assert len(tokens.split()) == 5
    assert generate("--no-graphs", prompt=prompt).stdout == tokens
    assert generate("--gpu-timeout", 0, prompt=prompt).stdout == tokens


@GRAPHS
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("nan:matmul_q5_k_300x256:3", "the logits after position 4 are NaN"),
        ("nan:split_attention:3", "the logits after position 4 are NaN"),
        ("wrong:draw:3", "outside the vocabulary of 300"),
        ("nan:draw:3", "position 4"),
        (
            "launch:split_attention:3",
            "(gfx1201) failed: cannot finish the queued work: unspecified",
        ),
        ("hang:split_attention:3", "did not finish its work in 0.2 s and seems hung"),
    ],
)
def test_a_fault_in_the_third_step_ends_in_one_error(generate, simulate, graphs, fault, cause):
    healthy = generate().stdout.split()
    simulate(fault=fault)
    result = generate("--gpu-timeout", 0.2, *graphs, status=1)
    assert cause in only_error(result)
    assert result.stdout == f"{healthy[0]} {healthy[1]}\n"


@GRAPHS
@pytest.mark.parametrize(("kind", "cause"), [("launch", "launch failure"), ("hang", "seems hung")])
def test_a_fault_under_queued_chunks_ends_in_one_error(generate, simulate, graphs, kind, cause):
    simulate(fault=f"{kind}:attention_r32:1")
    result = generate("--gpu-timeout", 0.2, *graphs, prompt=MODELS["small"].tokens, status=1)
    assert cause in only_error(result)
    assert result.stdout == ""


def test_a_hung_device_skips_the_exit_handlers_of_its_library(generate, simulate, tmp_path):
    report = tmp_path / "report.json"  # An exit handler writes this file.
    simulate(report=report, fault="hang:1")
    generate("--gpu-timeout", 0.2, status=1)
    assert not report.exists()
    simulate(fault="launch:1")
    generate(status=1)
    assert report.exists()


def test_nan_logits_are_not_dumped(workspace, artifact, simulate, tmp_path):
    simulate(fault="nan:split_attention:2")
    flags = ("--tokens", workspace.token_file(PROMPT), "--step", 1)
    message = refusal("ds4-run", artifact, *flags, "--dump-logits", tmp_path / "logits.npy")
    assert "after position 1 are NaN" in message
    assert list(tmp_path.iterdir()) == []


def test_each_failed_allocation_gives_one_message(workspace, artifact, simulate):
    command = [BUILD / "bin/ds4-run", artifact, "--tokens", workspace.token_file(PROMPT), "-n", "1"]
    for occasion in itertools.count(1):
        simulate(fault=f"alloc:{occasion}+")
        result = subprocess.run(command, capture_output=True, errors="replace")
        if result.returncode == 0:
            break
        assert (result.returncode, result.stdout) == (1, "")
        assert "out of memory" in only_error(result)
        assert "loaded" not in result.stderr
    assert occasion > 1


def test_a_device_that_is_too_small_gives_both_sizes(generate, simulate):
    simulate(f"{TARGET}:100KiB")
    message = only_error(generate(status=1))
    assert "the plan needs" in message
    assert "with 100.00 KiB free" in message


@GRAPHS
def test_nothing_is_allocated_after_load(generate, simulate, tmp_path, graphs):
    simulate(report=tmp_path / "report.json")
    generate(*graphs, prompt=MODELS["small"].tokens[:40])
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["allocations"] > 0
    assert report["allocations_after_first_launch"] == 0


def test_a_library_that_is_not_there(generate, monkeypatch, tmp_path):
    monkeypatch.setenv("DS4_HIP_LIBRARY", str(tmp_path / "libamdhip64.so"))
    message = only_error(generate(status=1))
    assert str(tmp_path) in message
    assert "install ROCm, 6.3 to 10" in message


def test_the_real_library_without_a_gpu_says_what_to_check(generate, monkeypatch):
    if not os.environ.get("DS4_HIPRTC_LIBRARY"):
        pytest.skip("DS4_HIPRTC_LIBRARY is not set")
    folder = Path(os.environ["DS4_HIPRTC_LIBRARY"]).parent
    monkeypatch.setenv("DS4_HIP_LIBRARY", str(folder / "libamdhip64.so"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "-1")  # This hides any real GPU.
    message = only_error(generate(status=1))
    assert "finds no AMD GPU" in message
    assert "/dev/kfd" in message


@pytest.mark.parametrize("tool", ["ds4-run", "ds4-bench", "ds4-inspect"])
def test_the_runtime_links_no_gpu_library_and_no_llvm(tool):
    linked = subprocess.run(["ldd", BUILD / "bin" / tool], capture_output=True, text=True).stdout
    names = [line.split()[0] for line in linked.splitlines()]
    assert "libc.so.6" in names
    forbidden = ("libamd", "libhip", "libhsa", "libroc", "libcuda", "libLLVM", "libMLIR")
    assert [name for name in names if name.startswith(forbidden)] == []
