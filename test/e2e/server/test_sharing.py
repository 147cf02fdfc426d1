"""State that is copied beside the steps, or from a running request, gives the right reply."""

import json
import re
from contextlib import closing

import numpy as np
import pytest

from models.chat_models import CHAT_FAMILIES, chat_artifact, random_prompt
from support.conversations import check_sharing_with_a_running_request
from support.harness import choose
from support.serving import COMPLETIONS, ENDLESS, ENDLESS_CONTEXT, Server, fed_tokens, wait_for
from support.splits import capped, deep_artifact


@pytest.mark.parametrize(
    "name",
    choose(
        zip([*CHAT_FAMILIES, "small"]), [("deepseek4",), ("gemma4",), ("qwen35moe",), ("small",)]
    ),
)
def test_a_prompt_that_is_being_answered_is_shared(workspace, name):
    artifact = chat_artifact(workspace, name, context=ENDLESS_CONTEXT, sequences=5)
    with Server("-m", artifact) as server:
        check_sharing_with_a_running_request(workspace, server, artifact)


@pytest.mark.parametrize(
    "family", choose(zip(["llama", "deepseek4", "gemma4", "qwen35"]), [("gemma4",)])
)
def test_copies_beside_the_steps_of_several_gpus_race_with_nothing(
    workspace, simulate, tmp_path, family
):
    """The simulator fails a copy and a launch that touch the same byte in no fixed order."""
    artifact = deep_artifact(workspace, family, 2)
    simulate(*capped(artifact), report=tmp_path / "report.json")
    prompts = [np.random.default_rng(seed).integers(20, 128, 70).tolist() for seed in range(2)]

    def logprobs(prompt):
        reply = server.complete(prompt, max_tokens=3, logprobs=2)
        return fed_tokens(reply), reply["choices"][0]["logprobs"]["token_logprobs"]

    with Server("-m", artifact, "--parallel", 1) as server:
        cold = [logprobs(prompt) for prompt in prompts]
        warm = [logprobs(prompt) for prompt in prompts]
    assert [fed for fed, _ in cold + warm] == [70, 70, 1, 1]
    for (_, expected), (_, values) in zip(cold, warm, strict=True):
        np.testing.assert_allclose(values, expected, atol=2e-2)
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["allocations_after_first_launch"] == report["leaks"] == 0


def test_the_logged_wait_for_a_first_token_includes_the_queue(workspace):
    artifact = chat_artifact(workspace, "small", context=ENDLESS_CONTEXT)
    with Server("-m", artifact, "--parallel", 1) as server:
        with closing(server.send(COMPLETIONS, ENDLESS | {"stream": False})):
            wait_for(lambda: server.metric("generated_tokens_total"))
            queued = server.send(COMPLETIONS, {"prompt": random_prompt(0, 7), "max_tokens": 1})
            wait_for(lambda: server.metric("requests_waiting"))
            # The first request decodes for this long while the second is in the queue.
            before = server.metric("decode_seconds_total")
            wait_for(lambda: server.metric("decode_seconds_total") > before + 0.2)
        with closing(queued):
            assert queued.getresponse().status == 200
    [seconds] = re.findall(r"prompt of 7 tokens.* TTFT ([\d.]+) s", server.log)
    assert float(seconds) >= 0.1
