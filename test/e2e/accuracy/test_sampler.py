"""The sampler draws from the exact distribution (see test/support/checks/SamplerCheck.cpp)."""

import subprocess

import pytest

from support.harness import BUILD, SMALL_CHUNKS, choose

WIDTH = 64


def shape(vocabulary):
    """Describes one narrow layer, since only the length of a row of logits matters."""
    counts = {
        "block_count": 1,
        "context_length": 64,
        "embedding_length": WIDTH,
        "feed_forward_length": WIDTH,
        "attention.head_count": 1,
        "attention.head_count_kv": 1,
        "vocab_size": vocabulary,
    }
    norms = ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"]
    matrices = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
    return {
        "vocab_size": vocabulary,
        "metadata": {
            "general.architecture": ["string", "llama"],
            "llama.attention.layer_norm_rms_epsilon": ["f32", 1e-5],
            **{f"llama.{key}": ["u32", count] for key, count in counts.items()},
        },
        "tensors": [
            ["token_embd.weight", "Q8_0", [WIDTH, vocabulary]],
            *([f"{name}.weight", "F32", [WIDTH]] for name in norms),
            *([f"blk.0.{name}.weight", "Q8_0", [WIDTH, WIDTH]] for name in matrices),
        ],
    }


def model_of(workspace, vocabulary):
    return workspace.synthesize(f"sampler-{vocabulary}", shape(vocabulary))


@pytest.mark.parametrize("vocabulary", choose(zip([1001, 262144]), [(1001,)]))
def test_draws_follow_the_exact_distribution(workspace, vocabulary):
    artifact = workspace.compile(model_of(workspace, vocabulary), "-np", 8, *SMALL_CHUNKS)
    subprocess.run([BUILD / "test/bin/sampler-check", artifact], check=True)


# Checking a distribution takes thousands of draws, which is slow in the simulator. So it checks
# only the one that combines all filters, beside the cheap tests.
SIMULATED_CHECKS = "*Greedy*:*FiltersCombine:*Seed*:*Finite*:*BothEntries*:*Scores*"


@pytest.mark.parametrize("target", choose([("gfx906",), ("gfx1151",)], [("gfx906",)]))
def test_draws_with_each_size_of_wave(workspace, simulate, target):
    flags = ("--toolchain", "clang", "-np", 8, *SMALL_CHUNKS)
    artifact = workspace.compile(model_of(workspace, 301), *flags, device=target)
    simulate(target)
    command = [BUILD / "test/bin/sampler-check", f"--gtest_filter={SIMULATED_CHECKS}", artifact]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    assert output.returncode == 0, output.stdout
    assert "OK ] Sampler.FiltersCombine" in output.stdout


@pytest.mark.parametrize(
    ("device", "vocabulary"),
    choose([("cpu", 50257), ("gfx906", 16501), ("gfx1151", 16501)], [("cpu", 50257)]),
)
def test_a_vocabulary_of_several_slices(workspace, simulate, device, vocabulary):
    """These have over 16,384 tokens, and more runs of 32 than the 512 alternatives."""
    flags = ("--toolchain", "clang", "-np", 8, *SMALL_CHUNKS)
    artifact = workspace.compile(model_of(workspace, vocabulary), *flags, device=device)
    if device != "cpu":
        simulate(device)
    command = [BUILD / "test/bin/sampler-check", "--gtest_filter=*BothEntries*:*Scores*", artifact]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    assert "PASSED  ] 2 tests" in output.stdout, output.stdout
