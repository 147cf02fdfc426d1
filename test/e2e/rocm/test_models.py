"""Models give the right results through the real HIP, on each kind of machine."""

import pytest

from kfd.topology import Gpu
from models.chat_models import say
from support.amd import assert_all_agree, build
from support.harness import SMALL_CHUNKS, inspect, run
from support.logits import assert_within_limit, generate
from support.rocm import assert_the_cpu_agrees, prefix_of, version_of
from support.serving import Server, cached_tokens
from support.splits import compile_split

CARD = Gpu("gfx1201")
INTEGRATED = Gpu("gfx1151", integrated=True)
FULL = pytest.mark.full


@pytest.fixture
def calls(monkeypatch, tmp_path):
    """Gives a function that counts the successful calls of a HIP function, from HIP's own log."""
    monkeypatch.setenv("AMD_LOG_LEVEL", "3")
    monkeypatch.setenv("AMD_LOG_MASK", "1")
    monkeypatch.setenv("AMD_LOG_LEVEL_FILE", str(tmp_path / "hip-log"))

    def calls(function):
        log = "".join(path.read_text(errors="replace") for path in tmp_path.glob("hip-log*"))
        return log.count(f"{function}: Returned hipSuccess")

    return calls


@pytest.mark.parametrize(
    ("gpu", "flags"),
    [
        pytest.param(INTEGRATED, [], id="integrated"),
        pytest.param(CARD, ["--no-graphs"], id="card-without-graphs"),
        pytest.param(INTEGRATED, ["--no-graphs"], id="integrated-without-graphs", marks=FULL),
        pytest.param(CARD, ["--gpu-timeout", 0], id="card-without-timeout", marks=FULL),
        pytest.param(Gpu("gfx942"), [], id="instinct", marks=FULL),
        pytest.param(Gpu("gfx1031"), [], id="rdna2", marks=FULL),
    ],
)
def test_a_reply(workspace, machine, calls, gpu, flags):
    case, artifact = workspace.case("small.gguf"), build(workspace, "small.gguf", gpu.target)
    prompt = case.tokens[:40]
    with machine(gpu):
        reply = generate(workspace, artifact, prompt, 6, "--temp", 0, *flags)
    assert len(reply) == 6
    assert (calls("hipGraphLaunch") == 0) == ("--no-graphs" in flags)
    assert_the_cpu_agrees(workspace, case.path, prompt, reply)


def test_a_card_that_streams_weights(workspace, machine, calls):
    case = workspace.case("mixed.gguf")
    artifact = compile_split(workspace, case.path, ["cpu", "gfx1201"], "-ts", "1,2")
    assert inspect(artifact)["prefill"]["streamed_bytes"] > 0
    with machine(CARD):
        assert_within_limit(workspace.logits(artifact, case.tokens), case, "fast")
    assert calls("hipHostRegister") > 0
    assert calls("hipStreamWaitEvent") > 0


@pytest.mark.parametrize(
    "peer_links", [pytest.param(True, id="linked"), pytest.param(False, id="apart", marks=FULL)]
)
def test_two_cards(workspace, machine, calls, peer_links):
    case = workspace.case("mixed.gguf")
    artifact = compile_split(workspace, case.path, ["gfx906", "gfx1201"])
    with machine(Gpu("gfx906"), CARD, peer_links=peer_links):
        assert_within_limit(workspace.logits(artifact, case.tokens), case, "fast")
    # The first four direct copies only test the link.
    assert (calls("hipMemcpyPeerAsync") > 4) == peer_links


def test_the_self_test(workspace, machine, rocm):
    artifact = build(workspace, "small.gguf", CARD.target)
    with machine(CARD):
        facts = assert_all_agree(artifact)
    assert facts["HIP runtime"].startswith("{}.{}.".format(*version_of(rocm)))
    assert facts["device"].startswith("Stand-in Radeon")


def test_the_server_resumes_a_chat_from_its_disk(workspace, machine, tmp_path):
    """Other threads copy a snapshot out of the GPU and back, on a stream of their own."""
    model, artifact = workspace.case("small.gguf").path, build(workspace, "small.gguf", CARD.target)
    messages = [say("user", "Tell me a story about a compiler.")]
    fields = {"max_tokens": 4, "temperature": 0, "ignore_eos": True, "logprobs": True}
    replies = []
    for _ in range(2):
        with machine(CARD), Server("-m", artifact, "--kv-disk-dir", tmp_path / "kv") as server:
            prompt = server.request("/apply-template", {"messages": messages})["tokens"]
            replies.append(server.chat(messages, **fields))
    assert cached_tokens(replies[0]) == 0
    assert cached_tokens(replies[1]) > len(prompt) / 2
    for reply in replies:
        ids = [entry["id"] for entry in reply["choices"][0]["logprobs"]["content"]]
        assert_the_cpu_agrees(workspace, model, prompt, ids)


@FULL
def test_sequences_are_saved_restored_and_copied(workspace, machine):
    artifact = workspace.artifact("small.gguf", *SMALL_CHUNKS, "-np", 3, device=CARD.target)
    with machine(CARD):
        assert "[  PASSED  ]" in run("state-check", artifact).stdout


@FULL
def test_a_profile_times_every_kernel(workspace, machine):
    artifact = build(workspace, "small.gguf", CARD.target)
    with machine(CARD):
        output = run("ds4-bench", artifact, "-p", 0, "-n", 2, "-r", 1, "--profile").stdout
    assert "split_attention_r1" in output


@FULL
def test_the_report(workspace, machine):
    artifact = build(workspace, "small.gguf", CARD.target)
    with machine(Gpu(CARD.target, vram=768 << 20)):
        output = run("ds4-report", artifact).stdout
    # The stand-in's 40 compute units are 20 workgroup processors.
    assert "(gfx1201), 20 units at 2.50 GHz" in output
    assert "launch in a graph" in output


@FULL
@pytest.mark.parametrize("rocm", [7], indirect=True)
def test_the_hiprtc_of_rocm_7_compiles_for_rocm_6(workspace, machine, tmp_path):
    case, artifact = workspace.case("small.gguf"), tmp_path / "model.ds4bin"
    with machine(CARD):
        run("ds4-compile", case.path, "-o", artifact, "--toolchain", "hiprtc", "-ub", 32)
    run("ds4-inspect", artifact, "--extract", tmp_path)
    # In LLVM's "User Guide for AMDGPU Backend", an EI_ABIVERSION of 3 is code object version 5.
    assert {path.read_bytes()[8] for path in (tmp_path / CARD.target).iterdir()} == {3}
    with machine(CARD, rocm=prefix_of(6)):
        assert_within_limit(workspace.logits(artifact, case.tokens), case, "fast")
