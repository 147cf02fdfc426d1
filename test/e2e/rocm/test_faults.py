"""A GPU that faults or hangs under the real HIP ends the run with one error."""

import itertools

import pytest

from kfd.topology import Gpu
from support.amd import build, self_test
from support.harness import choose, refusal, run
from support.rocm import assert_the_cpu_agrees
from support.serving import COMPLETIONS, Server
from support.splits import compile_split

CARD = Gpu("gfx1201")
FULL = pytest.mark.full
CAUSES = {"launch": "illegal memory access", "hang": "seems hung"}
SPLITS = {
    "streaming": (["cpu", "gfx1201"], ["-ts", "1,2"]),
    "two-cards": (["gfx906", "gfx1201"], []),
}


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


@pytest.mark.parametrize(
    ("layout", "kind"),
    choose(itertools.product(SPLITS, CAUSES), [("streaming", "launch"), ("two-cards", "hang")]),
)
def test_no_call_of_a_split_blocks_on_a_stopped_gpu(workspace, machine, monkeypatch, layout, kind):
    """A copy that waited inside HIP would escape both the timeout and the caught fault."""
    case, (devices, flags) = workspace.case("mixed.gguf"), SPLITS[layout]
    artifact = compile_split(workspace, case.path, devices, *flags)
    monkeypatch.setenv("DS4_SIM_FAULT", f"{kind}:1")
    flags = ("--tokens", workspace.token_file(case.tokens), "-n", 1)
    flags += ("--gpu-timeout", 1) if kind == "hang" else ()
    with machine(*(Gpu(target) for target in devices if target != "cpu")):
        assert CAUSES[kind] in refusal("ds4-run", artifact, *flags)


def test_the_server_tells_its_client_of_a_page_fault(artifact, machine, monkeypatch):
    monkeypatch.setenv("DS4_SIM_FAULT", "launch:split_attention:2")
    request = {"prompt": [1, 2, 3], "max_tokens": 8, "ignore_eos": True}
    with machine(CARD), Server("-m", artifact) as server:
        for _ in range(2):
            assert "illegal memory access" in server.refusal(COMPLETIONS, request, status=500)
        assert "illegal memory access" in server.refusal("/health", status=503)
