"""A grammar in GBNF constrains a reply. test/unit/text/grammar/GbnfTest.cpp covers the notation."""

import re

import pytest

from models.chat_models import QWEN, chat_artifact, say
from support.harness import refusal
from support.serving import CHAT, COMPLETIONS, Server, message_of, text_of

QUESTION = [say("user", "Hi")]
SUMS = r"""
root ::= " " term ([-+] term){1,3} "\n"
term ::= [0-9]{1,2} | "(" [α-ω] ")"
"""  # noqa: RUF001
SUMS_PATTERN = r" (\d\d?|\([α-ω]\))([-+](\d\d?|\([α-ω]\))){1,3}\n"  # noqa: RUF001


@pytest.fixture(scope="module")
def server(workspace):
    with Server("-m", chat_artifact(workspace, "qwen35")) as server:
        yield server


def test_sampled_replies_match_the_equivalent_regular_expression(server):
    fields = {"grammar": SUMS, "temperature": 5, "top_k": 0, "seed": 0, "n": 20, "max_tokens": 99}
    texts = [choice["text"] for choice in server.complete("Go", **fields)["choices"]]
    for thinks in (False, True):
        reply = server.chat(QUESTION, enable_thinking=thinks, reasoning_budget_tokens=3, **fields)
        texts += [choice["message"]["content"] for choice in reply["choices"]]
    assert all(re.fullmatch(SUMS_PATTERN, text) for text in texts), texts
    assert len(set(texts)) > 30


def test_the_content_follows_the_reasoning(server):
    fields = {"reasoning_budget_tokens": 3, "logit_bias": {"a": 100}}
    reply = server.chat(QUESTION, grammar='root ::= "yes"', **fields)
    assert message_of(reply) == say("assistant", "yes", reasoning_content="aaa")


@pytest.mark.parametrize(
    "closing", ["</think>", f"<[{QWEN.tokens.index('</think>')}]>", '"</think>"']
)
def test_a_grammar_that_closes_the_reasoning_describes_it_too(server, closing):
    grammar = f'root ::= "Hm" !</think>{{2}} {closing} "yes"'
    reply = server.chat(QUESTION, grammar=grammar, logit_bias={"</think>": 100, "a": 50})
    assert message_of(reply) == say("assistant", "yes", reasoning_content="Hmaa")


def test_a_string_matches_a_tags_token(server):
    reply = server.complete("Go", grammar='root ::= "a<think>b"', logit_bias={"<think>": 100})
    assert (text_of(reply), reply["usage"]["completion_tokens"]) == ("a<think>b", 4)


def test_flags_give_a_form_to_the_requests_that_have_none(workspace, tmp_path):
    artifact, file = chat_artifact(workspace, "qwen35"), tmp_path / "answer.gbnf"
    file.write_bytes('\ufeff# From Notepad\r\nroot ::= "sí"\r\n'.encode())
    with Server("-m", artifact, "--grammar-file", file) as server:
        assert text_of(server.complete("Go")) == "sí"
        assert message_of(server.chat(QUESTION, enable_thinking=False))["content"] == "sí"
        assert text_of(server.complete("Go", guided_regex="no")) == "no"
        assert text_of(server.complete("Go", grammar="", logit_bias={"a": 100})) == "a" * 8
    with Server("-m", artifact, "-j", '{"const": true}') as server:
        assert text_of(server.complete("Go")).strip() == "true"
    wrong = refusal("ds4-server", "-m", artifact, "--port", 0, "--grammar", "root ::= x")
    assert "--grammar: the grammar uses the rule 'x'" in wrong


def test_a_wrong_grammar_is_refused_before_a_stream_begins(server):
    for fields, cause in [
        ({"grammar": 'root ::= "a"\nb ::= (c'}, "line 2 needs ')'"),
        ({"grammar": "root ::= <not-a-token>"}, "one of the model's tokens"),
        ({"grammar": 'root ::= ("a"?){4000000000}'}, "too ambiguous"),
        ({"grammar": 'root ::= "a"', "json_schema": {}}, "'json_schema' and 'grammar'"),
        ({"grammar": 'root ::= "a"', "grammar_lazy": True}, "'grammar_lazy'"),
    ]:
        for path in (CHAT, COMPLETIONS, "/completion"):
            body = {"messages": QUESTION, "prompt": "Go", "enable_thinking": False, "stream": True}
            assert cause in server.refusal(path, body | fields)
