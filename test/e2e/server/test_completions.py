"""`echo` with the prompt's log probabilities, `n`, and several prompts in one request."""

from contextlib import closing

import numpy as np
import pytest

from models.chat_models import CHUNK, chat_artifact, every_tag_artifact, random_prompt, say
from support.harness import choose
from support.serving import (
    CHAT,
    COMPLETIONS,
    ENDLESS,
    ENDLESS_CONTEXT,
    MESSAGES,
    RESPONSES,
    Server,
    cached_tokens,
    lines_of,
    text_of,
    wait_for,
)
from support.splits import capped, deep_artifact

END = 2
SAMPLED = {"temperature": 2, "max_tokens": 12, "ignore_eos": True}


@pytest.fixture(scope="module")
def server(workspace):
    with Server("-m", every_tag_artifact(workspace)) as server:
        yield server


def scores_of(reply, index=0):
    return reply["choices"][index]["logprobs"]


def check_prompt_scores(scores, prompt, logits, tolerance=1e-3):
    """Compares the entries of the prompt's tokens with numpy's softmax of the dumped logits."""
    logits = logits[: len(prompt) - 1].astype(np.float64)
    expected = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    assert scores["token_logprobs"][0] is scores["top_logprobs"][0] is None
    own = expected[np.arange(len(prompt) - 1), prompt[1:]]
    np.testing.assert_allclose(scores["token_logprobs"][1 : len(prompt)], own, atol=tolerance)
    best = [max(top.values()) for top in scores["top_logprobs"][1 : len(prompt)]]
    np.testing.assert_allclose(best, expected.max(axis=1), atol=tolerance)


@pytest.mark.parametrize(
    "name", choose(zip(["small", "qwen35", "gemma4", "deepseek4"]), [("small",), ("qwen35",)])
)
def test_a_prompts_log_probabilities_equal_numpys_whatever_is_cached(workspace, name):
    artifact = chat_artifact(workspace, name)
    text = random_prompt(0, 3 * CHUNK + 5)
    logits = workspace.logits(artifact, text)
    prompts = [text[:length] for length in (len(text), 2 * CHUNK + 1, 2 * CHUNK, 2, 1)]
    with Server("-m", artifact) as server:
        plain = text_of(server.complete(text))
        assert cached_tokens(server.complete(text)) > 0
        for most in (0, 1):
            reply = server.complete(prompts, echo=True, logprobs=2, max_tokens=most)
            for index, prompt in enumerate(prompts):
                scores = scores_of(reply, index)
                assert {len(column) for column in scores.values()} == {len(prompt) + most}
                check_prompt_scores(scores, prompt, logits)
        assert text_of(server.complete(text, echo=True, logprobs=0)).endswith(plain)


@pytest.mark.full
def test_a_prompt_is_scored_on_several_gpus(workspace, simulate):
    artifact = deep_artifact(workspace, "llama", 2)
    simulate(*capped(artifact))
    prompt = np.random.default_rng(0).integers(20, 128, 70).tolist()
    with Server("-m", artifact) as server:
        scores = scores_of(server.complete(prompt, echo=True, logprobs=1, max_tokens=1))
    check_prompt_scores(scores, prompt, workspace.logits(artifact, prompt))


def test_the_last_entry_is_the_sampled_token_even_if_that_ends_the_reply(server):
    """lm-eval drops the last entry, and takes a token as greedy if it equals the best exactly."""
    body = {"prompt": [50, 60, 70], "echo": True, "logprobs": 1, "max_tokens": 1}
    ended = scores_of(server.request(COMPLETIONS, body | {"logit_bias": {END: 100}}))
    assert (len(ended["tokens"]), ended["tokens"][-1]) == (4, "<|im_end|>")
    greedy = server.request(
        "/completion", {"prompt": [50], "n_predict": 1, "temperature": 0, "return_tokens": True}
    )["tokens"]
    scores = scores_of(server.request(COMPLETIONS, body | {"prompt": [50, *greedy]}))
    assert [scores["token_logprobs"][1]] == list(scores["top_logprobs"][1].values())


def test_echo_repeats_the_text_and_places_each_token(server):
    body = {"prompt": "aü th", "echo": True, "guided_choice": ["xy"]}
    assert text_of(server.request(COMPLETIONS, body)) == "aü thxy"
    assert text_of(server.request(COMPLETIONS, body | {"max_tokens": 0})) == "aü th"
    body |= {"logprobs": 0, "max_tokens": 2}
    scores = scores_of(server.request(COMPLETIONS, body))
    tokens = ["<|endoftext|>", "a", "bytes:\\xc3", "bytes:\\xbc", " ", "th", "x", "y"]
    assert (scores["tokens"], scores["text_offset"]) == (tokens, [0, 0, 1, 1, 2, 3, 5, 6])

    choices = [chunk["choices"][0] for chunk in server.stream(COMPLETIONS, body)]
    assert "".join(choice["text"] for choice in choices) == "aü thxy"
    for name, column in scores.items():
        assert [each for c in choices if c["logprobs"] for each in c["logprobs"][name]] == column


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_each_choice_is_what_a_request_of_its_own_would_get(server, gpt):
    prompts = ["One", "Two " * 40, "Three"]
    alone = [
        server.complete(prompt, seed=7 + choice, **SAMPLED)
        for prompt in prompts
        for choice in range(3)
    ]
    texts = [text_of(reply) for reply in alone]
    assert len(set(texts)) == 9

    request = {"model": "m", "prompt": prompts, "n": 3, "seed": 7, "extra_body": SAMPLED}
    reply = gpt.completions.create(**request)
    assert [(choice.index, choice.text) for choice in reply.choices] == list(enumerate(texts))
    assert reply.usage.prompt_tokens == sum(each["usage"]["prompt_tokens"] for each in alone[::3])
    assert reply.usage.completion_tokens == 9 * 12

    body = {"prompt": prompts, "n": 3, "seed": 7, "stream_options": {"include_usage": True}}
    *chunks, last = server.stream(COMPLETIONS, body | SAMPLED)
    streamed, reasons = [""] * 9, []
    for [choice] in (chunk["choices"] for chunk in chunks):
        streamed[choice["index"]] += choice["text"]
        reasons += [choice["index"]] if choice["finish_reason"] else []
    assert (streamed, sorted(reasons)) == (texts, list(range(9)))
    assert (last["choices"], last["usage"]["completion_tokens"]) == ([], 9 * 12)


def test_the_choices_of_a_chat(server, gpt):
    messages, extra = [say("user", "Hi")], {"guided_regex": "[a-z]{9}"}
    request = {"model": "m", "messages": messages, "temperature": 2, "extra_body": extra}
    alone = [gpt.chat.completions.create(seed=seed, **request).choices[0] for seed in (3, 4)]
    contents = [choice.message.content for choice in alone]
    assert contents[0] != contents[1]
    whole = gpt.chat.completions.create(seed=3, n=2, **request)
    with gpt.chat.completions.stream(seed=3, n=2, **request) as stream:
        for reply in (whole, stream.get_final_completion()):
            assert [choice.message.content for choice in reply.choices] == contents
    with closing(
        server.send(CHAT, {"messages": messages, "n": 3, "stream": True, **extra})
    ) as link:
        lines = list(lines_of(link.getresponse()))
    assert lines.index("data: [DONE]") == len(lines) - 1


def test_more_replies_than_the_queue_holds(server):
    reply = server.complete([[20 + i] for i in range(100)], n=2, max_tokens=1)
    assert [choice["index"] for choice in reply["choices"]] == list(range(200))
    assert server.metric("requests_refused_total") == 0


def test_many_replies_leave_room_for_other_clients_and_end_with_their_own(workspace):
    artifact = chat_artifact(workspace, "small", context=ENDLESS_CONTEXT, sequences=5)
    with Server("-m", artifact) as server:
        with closing(server.send(COMPLETIONS, ENDLESS | {"n": 500, "stream": False})):
            wait_for(lambda: server.metric("requests_running") == 5)
            assert server.metric("requests_waiting") < 5
        server.wait_until_idle()
        assert 5 <= server.metric("requests_cancelled_total") < 10


def test_one_bad_prompt_refuses_the_request_before_any_reply(server):
    before = server.metric("prefilled_tokens_total")
    for prompts, cause in [(["a", "b" * 9000], "too long"), (["a", []], "empty")]:
        assert cause in server.refusal(COMPLETIONS, {"prompt": prompts, "stream": True})
    assert "limit is 1024" in server.refusal(COMPLETIONS, {"prompt": ["a"] * 33, "n": 32})
    assert "'best_of'" in server.refusal(COMPLETIONS, {"prompt": "a", "n": 2, "best_of": 3})
    assert "'n'" in server.refusal(MESSAGES, {"messages": [say("user", "Hi")], "n": 2})
    assert "'n'" in server.refusal(RESPONSES, {"input": "Hi", "n": 2})
    assert server.metric("prefilled_tokens_total") == before
