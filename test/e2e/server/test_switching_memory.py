"""Models that take turns on simulated GPUs, whose memory all of the server's processes share."""

import random
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from models.tiny_models import MODELS
from support.gateways import Gateway, link_models, write_preset
from support.harness import SMALL_CHUNKS, choose, inspect
from support.serving import COMPLETIONS, Server, cached_tokens, text_of

TARGET = "gfx1201"
# A budget leaves this much of a GPU to its driver.
RESERVE = 512 << 20
NAMES = ["a", "b", "c"]
PROMPTS = [[5, 6, 7], [8, 9]]
ASK = {"max_tokens": 2, "logprobs": 0}


@pytest.fixture(scope="module")
def files(workspace):
    """Gives three models that differ only in their weights, and so share their kernels."""
    return {name: workspace.file(replace(MODELS["small"], name=f"small-{name}")) for name in NAMES}


@pytest.fixture(scope="module")
def artifacts(workspace, files):
    return {n: workspace.compile(file, *SMALL_CHUNKS, device=TARGET) for n, file in files.items()}


@pytest.fixture(scope="module")
def plan_bytes(artifacts):
    (device,) = inspect(artifacts["a"])["devices"]
    return device["total_bytes"]


@pytest.fixture
def cards(simulate, tmp_path):
    """Gives a function that simulates cards of these budgets, and returns one for their peaks."""

    def cards(*budgets, **settings):
        shared = tmp_path / "cards"
        simulate(*(f"{TARGET}:{RESERVE + size}B" for size in budgets), shared=shared, **settings)
        logs = [shared / f"{index}/log" for index in range(len(budgets))]
        return lambda: [max(map(int, log.read_text().split())) for log in logs]

    return cards


def outcome(reply):
    return text_of(reply), reply["choices"][0]["logprobs"]["token_logprobs"]


@pytest.mark.parametrize("count", choose([(30,), (200,)], [(30,)]))
def test_requests_switch_among_three_models_of_which_two_fit(
    artifacts, plan_bytes, cards, simulate, tmp_path, count
):
    simulate(TARGET)
    expected = {}
    for name, artifact in artifacts.items():
        with Server("-m", artifact, "--no-cache-prompt") as alone:
            expected[name] = [outcome(alone.complete(prompt, **ASK)) for prompt in PROMPTS]
    assert expected["a"] != expected["b"] != expected["c"]

    peaks = cards(plan_bytes * 5 // 2)
    draw = random.Random(1)
    requests = [(draw.choice(NAMES), draw.randrange(len(PROMPTS))) for _ in range(count)]
    folder = link_models(tmp_path / "models", **artifacts)
    with Gateway("--models-dir", folder) as server, ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda r: server.complete(PROMPTS[r[1]], model=r[0], **ASK), requests)
        for (name, index), reply in zip(requests, replies, strict=True):
            text, logprobs = expected[name][index]
            assert outcome(reply) == (text, pytest.approx(logprobs, abs=0.05))
        for name in NAMES:
            assert cached_tokens(server.complete(PROMPTS[0], model=name, **ASK)) == 2
        assert "failed" not in server.log
    assert peaks() == [2 * plan_bytes]


def test_a_model_is_compiled_as_if_it_had_the_card_to_itself(files, plan_bytes, cards, tmp_path):
    peaks = cards(plan_bytes * 3 // 2)
    folder = link_models(tmp_path / "models", a=files["a"], b=files["b"])
    with Gateway("--models-dir", folder, *SMALL_CHUNKS) as server:
        for name in "aba":
            server.complete(PROMPTS[0], model=name, **ASK)
            assert server.loaded() == {name}
        assert len({model["context_length"] for model in server.models().values()}) == 1
        assert "the CPU takes" not in server.log
        assert len(re.findall(r"\[a\] wrote", server.log)) == 1
    assert peaks()[0] <= plan_bytes * 3 // 2


def test_a_second_card_takes_the_second_model(artifacts, plan_bytes, cards, tmp_path):
    peaks = cards(plan_bytes, plan_bytes)
    with Gateway("--models-dir", link_models(tmp_path / "models", **artifacts)) as server:
        for name in NAMES:
            server.complete(PROMPTS[1], model=name, max_tokens=1)
        assert server.loaded() == {"b", "c"}
    assert peaks() == [plan_bytes, plan_bytes]


def test_a_size_on_the_command_line_holds_for_all_models(artifacts, plan_bytes, cards, tmp_path):
    peaks = cards(plan_bytes * 10)
    folder = link_models(tmp_path / "models", **artifacts)
    with Gateway("--models-dir", folder, "--device", f"{TARGET}:{2 * plan_bytes}B") as server:
        for name in NAMES:
            server.complete(PROMPTS[1], model=name, max_tokens=1)
    assert peaks() == [2 * plan_bytes]


def test_a_model_that_can_never_fit_unloads_nothing(
    workspace, files, artifacts, plan_bytes, simulate, tmp_path
):
    simulate(f"{TARGET}:{plan_bytes // 2}B")
    on_cpu = workspace.compile(files["a"], *SMALL_CHUNKS, device="cpu")
    folder = link_models(tmp_path / "models", cpu=on_cpu, large=artifacts["a"])
    with Gateway("--models-dir", folder, "--models-max", 1) as server:
        request = {"prompt": PROMPTS[1], "model": "large"}
        assert "the plan needs" in server.refusal(COMPLETIONS, request, 500)
        server.complete(PROMPTS[1], model="cpu")
        assert "would not fit even if" in server.refusal(COMPLETIONS, request, 500)
        assert server.loaded() == {"cpu"}


def test_a_single_model_that_may_sleep_is_unhealthy_after_a_fault(artifacts, simulate):
    simulate(TARGET, fault="nan:split_attention:2")
    with Gateway("-m", artifacts["a"], "--sleep-idle-seconds", 3600) as server:
        request = {"prompt": PROMPTS[0], "max_tokens": 8, "ignore_eos": True}
        assert "NaN" in server.refusal(COMPLETIONS, request, 500)
        server.refusal("/health", status=503)
        server.complete([5], max_tokens=1)
        server.request("/health")


@pytest.mark.parametrize("kind", choose([("launch",), ("hang",)], [("launch",)]))
def test_a_model_whose_gpu_has_failed_is_loaded_again(artifacts, simulate, tmp_path, kind):
    # Each process counts its own launches, and a reply of one token does not get this far.
    simulate(TARGET, fault=f"{kind}:split_attention:4")
    folder = link_models(tmp_path / "models", a=artifacts["a"], b=artifacts["b"])
    preset = write_preset(tmp_path, "[a]\ngpu-timeout = 2" if kind == "hang" else "")
    with Gateway("--models-dir", folder, "--models-preset", preset) as server:
        server.complete(PROMPTS[0], model="b", max_tokens=1)
        (bystander,) = server.children()
        request = {"prompt": PROMPTS[0], "max_tokens": 8, "ignore_eos": True, "model": "a"}
        assert re.search("launch failure|seems hung", server.refusal(COMPLETIONS, request, 500))
        server.complete(PROMPTS[1], model="a", max_tokens=1)
        assert bystander in server.children()
        assert server.loaded() == {"a", "b"}
