"""ds4-report prints an owner's report, whatever fails on the way (docs/gpus.md)."""

import os
import re
import signal
import subprocess

import pytest

from support.amd import CLANG, FAMILIES, assert_all_agree, build
from support.harness import BUILD, SMALL_CHUNKS, choose, inspect, refusal, run

# The GPU has 16 MiB beyond its reserve, so that the simulator's copies are short.
GPU = "gfx1201:528MiB"
CHUNKS = {"llama": 512, "qwen": 16, "deepseek": 16}
REAL_SHAPES = [
    "llama-3.2-1b-q4_k_m",
    "gemma-4-e2b-q8_0",
    "qwen3.6-35b-a3b-q4_k_m",
    "deepseek-v4-flash-q2",
]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Gives the tools' temporary folder, and requires that they leave nothing in it."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert list(folder.iterdir()) == []


@pytest.fixture
def on_gpu(workspace):
    return build(workspace, "small.gguf", "gfx1201")


@pytest.fixture
def on_cpu(workspace):
    return workspace.artifact("small.gguf", *SMALL_CHUNKS, device="cpu")


@pytest.fixture(scope="module")
def synthetic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synthetic")
    run("ds4-report", "--write-models", folder)
    assert {path.stem for path in folder.iterdir()} == set(CHUNKS)
    yield folder
    (folder / "llama.gguf").unlink()


def report(*arguments, status=0):
    """Returns the report's lines by their names, and its whole text."""
    text = run("ds4-report", *arguments, status=status).stdout
    return dict(re.findall(r"^(\S.*?)  +(.*)$", text, re.M)), text


def speeds(line):
    """Returns the rate that limits a row of the table, its measured speed and its limit."""
    rate, _, measured, _, limit, _ = line.split()
    return float(rate), float(measured), float(limit)


def test_a_report_on_a_card(on_gpu, simulate, scratch, tmp_path, monkeypatch):
    simulate("gfx1036", GPU)
    home = tmp_path / "a-persons-name"
    home.mkdir()
    (home / "libamdhip64.so").symlink_to(os.environ["DS4_HIP_LIBRARY"])
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("DS4_HIP_LIBRARY", str(home / "libamdhip64.so"))
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "0,GPU-0123456789abcdef")
    facts, text = report(on_gpu)

    assert facts["Linux"] == os.uname().release
    assert facts["HIP runtime"] == "6.3.42134"
    assert (facts["HIP library"], facts["ROCR_VISIBLE_DEVICES"]) == (
        "~/libamdhip64.so",
        "0,GPU-...",
    )
    assert str(tmp_path) not in text
    assert facts["GPU 1"].startswith("Simulated gfx1201 (gfx1201), 4 units at 1.00 GHz")
    assert facts["tested device"] == "GPU 1"
    version = subprocess.check_output([CLANG, "--version"], text=True).splitlines()[0]
    assert facts["toolchain"] == f"clang: {version}"
    assert facts["bandwidth"].endswith("GB/s over 16.00 MiB")
    kernels = inspect(on_gpu)["kernels"]
    assert facts["self-test of artifact"] == f"All {kernels} kernels agree with the CPU."
    assert "each of 200" in facts["launch"]
    assert "each of 200" in facts["launch in a graph"]
    # Five of the layer's matrices have 256 rows of 256 weights, and two have 64. Each of gfx12's
    # units does 4,096 operations on bytes in a cycle, and a multiplication with its sum is two.
    rate, _, limit = speeds(facts["prefill of 32"])
    assert rate == 16.4
    assert limit == pytest.approx(4e9 * 2048 / (256 * (5 * 256 + 2 * 64)), rel=0.03)
    assert facts["result"].startswith("every part passed")


@pytest.mark.parametrize(
    ("fault", "evidence"),
    [
        ("abort:attention:1", r"FAILED: it was ended by signal 6 .*\n    split_attention_r1 "),
        ("hang:attention:1", r"FAILED: it ended with status 1\n(    .*\n)*    .*seems hung"),
    ],
    ids=["abort", "hang"],
)
def test_the_report_goes_on_after_a_failure(on_gpu, simulate, scratch, fault, evidence):
    simulate(GPU, fault=fault)
    # The simulator does all work within the first poll, so only a hang reaches the time limit.
    facts, text = report(on_gpu, "--gpu-timeout", 0.2, status=1)
    assert re.search(evidence, text)
    assert "each of 200" in facts["launch in a graph"]
    assert facts["result"].startswith("FAILED: self-test of artifact, speed, after")


def test_without_a_gpu_it_tests_the_cpu_and_says_why(on_cpu, simulate, scratch):
    simulate(devices="")
    facts, _ = report(on_cpu, status=1)
    assert "finds no AMD GPU" in facts["no AMD GPU"]
    assert facts["tested device"] == "the CPU"
    assert facts["self-test of artifact"].startswith("All ")
    assert "launch in a graph" not in facts
    # The limit of decode is the bandwidth over a step's weights. The rate has one decimal.
    rate, _, limit = speeds(facts["decode"])
    assert limit * inspect(on_cpu)["decode"]["weight_bytes"] / 1e9 == pytest.approx(rate, abs=0.06)
    assert facts["result"].startswith("FAILED: devices, after")


def test_a_gpu_that_is_not_there_is_not_replaced_by_the_cpu(simulate, scratch):
    simulate(GPU)
    result = run("ds4-report", "--gpu", 3, status=1)
    assert "GPU 3, but this machine has 1" in result.stdout
    assert "GPU 3 cannot be tested" in result.stderr


def test_a_missing_artifact_is_refused():
    assert "nothing.ds4bin" in refusal("ds4-report", "nothing.ds4bin", status=2)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_an_interrupted_report_leaves_nothing(on_gpu, simulate, scratch, stop):
    """The self-test hangs for ever, so the report cannot end before the signal arrives."""
    simulate(GPU, fault="hang:1")
    command = [BUILD / "bin/ds4-report", on_gpu, "--gpu-timeout", "0"]
    environment = os.environ | {"XDG_CACHE_HOME": str(BUILD / "cache")}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        next(line for line in process.stdout if line.startswith("model "))
        assert list(scratch.iterdir())
        process.send_signal(stop)
        assert process.wait() == 1


def templates_of(model, target, chunk, context):
    flags = ("--device", f"{target}:512GiB", "-ub", chunk, "--ctx", context, "--emit", "planned")
    return set(re.findall(r"#plan.schedule<(\w+)", run("ds4-compile", model, *flags).stdout))


@pytest.mark.parametrize("target", choose(zip(FAMILIES), [("gfx906",)]))
def test_the_synthetic_models_use_every_template_of_the_real_ones(workspace, synthetic, target):
    used = set()
    for name, chunk in CHUNKS.items():
        used |= templates_of(synthetic / f"{name}.gguf", target, chunk, 1024)
    for shape in REAL_SHAPES:
        assert templates_of(workspace.real_size(shape), target, 512, 8192) <= used, shape


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "target"), [("llama", "gfx1201"), ("qwen", "gfx906"), ("deepseek", "gfx1151")]
)
def test_a_synthetic_model_passes_on_a_gpu(workspace, synthetic, simulate, name, target):
    flags = ("-ub", CHUNKS[name], "--ctx", 1024)
    artifact = workspace.compile(synthetic / f"{name}.gguf", *flags, device=target)
    simulate(target)
    assert_all_agree(artifact)


@pytest.mark.full
def test_the_whole_report_on_the_cpu(simulate, scratch):
    simulate(devices="")
    facts, _ = report(status=1)
    for name in CHUNKS:
        assert facts[f"self-test of {name}"].startswith("All ")
    # 16 layers have 2,048 columns in 2 x 2,048 + 2 x 512 + 3 x 8,192 rows.
    assert float(facts["a token takes"].split()[0]) == pytest.approx(973.1, rel=0.001)
    assert facts["result"].startswith("FAILED: devices, after")
