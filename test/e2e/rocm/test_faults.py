"""A GPU that faults or hangs under the real HIP ends the run with one error."""

import pytest

from kfd.topology import Gpu
from support.amd import build, self_test
from support.harness import run
from support.rocm import assert_the_cpu_agrees

CARD = Gpu("gfx1201")
FULL = pytest.mark.full


@pytest.fixture
def artifact(workspace):
    return build(workspace, "small.gguf", CARD.target)


@pytest.fixture
def fail(workspace, artifact, machine, monkeypatch):
    """Gives a function that runs a prompt into a fault, and returns the reply and the error."""

    def fail(prompt, fault, *flags):
        monkeypatch.setenv("DS4_SIM_FAULT", fault)
        flags = ("--tokens", workspace.token_file(prompt), "-n", 5, "--temp", 0, *flags)
        with machine(CARD):
            result = run("ds4-run", artifact, "--print-ids", "--ignore-eos", *flags, status=1)
        [error] = [line for line in result.stderr.splitlines() if line.startswith("error: ")]
        assert "(gfx1201)" in error
        return [int(word) for word in result.stdout.split()], error

    return fail


@pytest.mark.parametrize(
    "flags",
    [pytest.param([], id="graphs"), pytest.param(["--no-graphs"], id="launches", marks=FULL)],
)
def test_a_page_fault_in_the_third_step(workspace, fail, flags):
    case = workspace.case("small.gguf")
    reply, error = fail(case.tokens[:3], "launch:split_attention:3", *flags)
    assert "illegal memory access" in error
    assert len(reply) == 2
    assert_the_cpu_agrees(workspace, case.path, case.tokens[:3], reply)


@FULL
def test_a_page_fault_under_queued_chunks(fail):
    reply, error = fail([1] * 135, "launch:attention_r32:1")
    assert "illegal memory access" in error
    assert reply == []


@FULL
def test_the_self_test_names_the_kernel_that_faults(artifact, machine, monkeypatch):
    monkeypatch.setenv("DS4_SIM_FAULT", "launch:split_attention_r1:1")
    with machine(CARD):
        _, outcomes, error = self_test(artifact, status=1)
    assert outcomes.popitem() == ("split_attention_r1", "STOPPED")
    assert "illegal memory access" in error


def test_a_hang(fail):
    assert "seems hung" in fail([1] * 135, "hang:1", "--gpu-timeout", 0.5)[1]


def test_a_hang_that_the_driver_resets(fail, monkeypatch):
    monkeypatch.setenv("DS4_KFD_RESET", "1")
    assert " failed: " in fail([1] * 135, "hang:1")[1]
