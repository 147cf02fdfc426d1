"""Log probabilities equal numpy's, from the logits that ds4-run dumps."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from models.chat_models import chat_artifact, say
from support.serving import Server

MESSAGES = [say("user", "Hi")]


def ask(server, alternatives, **fields):
    usual = {"max_tokens": 8, "ignore_eos": True, "seed": 1, "temperature": 1, "logprobs": True}
    return server.chat(MESSAGES, top_logprobs=alternatives, **usual | fields)


def check(workspace, server, artifact, reply, alternatives):
    prompt = server.request("/apply-template", {"messages": MESSAGES})["tokens"]
    entries = reply["choices"][0]["logprobs"]["content"]
    assert len(entries) == reply["usage"]["completion_tokens"] > 0
    tokens = prompt + [entry["id"] for entry in entries[:-1]]
    logits = workspace.logits(artifact, tokens)[len(prompt) - 1 :].astype(np.float64)
    for row, entry in zip(logits, entries, strict=True):
        expected = row - np.logaddexp.reduce(row)
        ids = [other["id"] for other in entry["top_logprobs"]]
        got = [other["logprob"] for other in entry["top_logprobs"]]
        assert len(set(ids)) == alternatives
        np.testing.assert_allclose(got, np.sort(expected)[::-1][:alternatives], atol=1e-3)
        np.testing.assert_allclose(got, expected[ids], atol=1e-3)
        assert entry["logprob"] == pytest.approx(expected[entry["id"]], abs=1e-3)


def test_each_request_of_a_batch_gets_its_own(workspace):
    artifact = chat_artifact(workspace, "qwen35")
    requests = [(0, {}), (5, {"top_k": 0, "min_p": 0}), (200, {"logit_bias": {70: 30}})]
    with Server("-m", artifact) as server, ThreadPoolExecutor() as pool:
        plain = pool.submit(server.chat, MESSAGES, max_tokens=100, ignore_eos=True)
        replies = [pool.submit(ask, server, count, **fields) for count, fields in requests]
        for reply, (count, _) in zip(replies, requests, strict=True):
            check(workspace, server, artifact, reply.result(), count)
        assert plain.result()["choices"][0]["logprobs"] is None


def test_accepted_drafts_get_theirs(workspace):
    artifact = chat_artifact(workspace, "qwen35")
    with Server("-m", artifact, "--draft", "ngram", "--draft-fixed") as server:
        # The bias makes the reply repeat one token, which the drafter then guesses.
        reply = ask(server, 3, max_tokens=40, top_k=0, logit_bias={70: 100})
        assert reply["timings"]["draft_n_accepted"] > 10
        check(workspace, server, artifact, reply, 3)
