"""The fields that llama-server and vLLM add to OpenAI's."""

import pytest

from models.chat_models import PLAIN, say
from support.field_server import OFF, QUESTION, USUAL, answer, ask, field_server, prompt
from support.serving import CHAT, COMPLETIONS, MESSAGES, RESPONSES, cached_tokens, message_of

EVERY_API = pytest.mark.parametrize("path", [CHAT, COMPLETIONS, MESSAGES, RESPONSES])
A, B = (PLAIN.byte_token(byte) for byte in b"ab")
THOUGHT = {"guided_choice": ["Hm.</think>Yes."]}

# For each field: the value that means "off" in the server that defines it, and a value that turns
# it on.
UNSUPPORTED = {
    "typical_p": (1.0, 0.9),
    "tfs_z": (1, 0.9),
    "top_a": (0, 0.1),
    "top_n_sigma": (-1.0, 2),
    "xtc_probability": (0.0, 0.5),
    "dry_multiplier": (0.0, 0.8),
    "dynatemp_range": (0.0, 0.5),
    "mirostat": (0, 2),
    "mirostat_mode": (0, 1),
    "adaptive_target": (-0.01, 0),
    "min_keep": (0, 5),
    "post_sampling_probs": (False, True),
    "response_fields": ([], ["content"]),
    "lora": ([{"id": 0, "scale": 0.0}], [{"id": 0, "scale": 0.5}]),
    "grammar_lazy": (False, True),
    "samplers": (
        [
            "penalties",
            "dry",
            "top_n_sigma",
            "top_k",
            "typ_p",
            "top_p",
            "min_p",
            "xtc",
            "temperature",
        ],
        ["temperature", "top_k"],
    ),
    "reasoning_budget_message": ("", "Time is up."),
    "reasoning_format": ("auto", "deepseek-legacy"),
    "use_beam_search": (False, True),
    "logits_processors": ([], ["a.b"]),
    "repetition_detection": (None, {"max_pattern_size": 4}),
    "watermarking": (False, True),
    "min_tokens": (0, 5),
    "bad_words": ([], ["a"]),
    "allowed_token_ids": (None, [5]),
    "include_stop_str_in_output": (False, True),
    "skip_special_tokens": (True, False),
    "truncate_prompt_tokens": (None, 5),
    "prompt_embeds": (None, "AA=="),
    "prompt_logprobs": (None, 0),
    "logprob_token_ids": (None, [5]),
    "return_token_ids": (False, True),
    "return_tokens_as_token_ids": (False, True),
    "return_prompt_text": (False, True),
    "guided_whitespace_pattern": (None, ""),
    "structural_tag": (None, "{}"),
    "structured_outputs": ({"disable_any_whitespace": False}, {"structural_tag": "{}"}),
    "documents": ([], [{"text": "a"}]),
    "chat_template": (None, "{{ messages }}"),
    "add_special_tokens": (False, True),
}


@pytest.fixture(scope="module")
def server(workspace):
    with field_server(workspace) as server:
        yield server


def test_what_is_not_supported_is_refused_by_name(server):
    for name, (_, value) in UNSUPPORTED.items():
        assert f"'{name}" in server.refusal(CHAT, USUAL[CHAT] | {name: value, "max_tokens": 1})


@EVERY_API
def test_neutral_values_change_nothing(server, path):
    neutral = {name: value for name, (value, _) in UNSUPPORTED.items()}
    settings = {"mirostat_tau": 5, "dry_base": 1.75, "xtc_threshold": 0.1, "logit_bias": []}
    settings |= {"grammar": "", "n_cmpl": 1, "n_indent": 0, "t_max_predict_ms": -1}
    assert answer(server, path, **neutral, **settings, unheard_of=7) == answer(server, path)


def test_a_value_is_neutral_if_another_field_makes_it_so(server):
    assert answer(server, CHAT, xtc_probability=1, xtc_threshold=1) == answer(server, CHAT)
    reply = ask(server, COMPLETIONS, min_tokens=5, max_tokens=5, ignore_eos=True)
    assert reply["usage"]["completion_tokens"] == 5


def test_samplers_that_are_left_out_are_off(server):
    unlimited = answer(server, CHAT, top_k=0, top_p=1, min_p=0, temperature=2)
    assert answer(server, CHAT, samplers="t", top_k=1, temperature=2) == unlimited
    assert answer(server, CHAT, samplers="kt", top_k=1, temperature=2) != unlimited


@EVERY_API
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"guided_json": {"const": [False]}}, "[false]"),
        ({"guided_json": '{"const": true}'}, "true"),
        ({"json_schema": {"const": None}, "response_format": {"type": "json_object"}}, "null"),
        ({"guided_regex": "ab{3}"}, "abbb"),
        ({"grammar": 'root ::= "a"{2}'}, "aa"),
        ({"guided_grammar": 'root ::= "b"'}, "b"),
        ({"ebnf": 'root ::= "c"'}, "c"),
        ({"structured_outputs": {"grammar": 'root ::= "d"'}}, "d"),
        ({"structured_outputs": {"json": {"const": []}}}, "[]"),
        ({"structured_outputs": {"regex": "x[y]"}}, "xy"),
        ({"structured_outputs": {"choice": ["a.(b|c)+\\"]}}, "a.(b|c)+\\"),
    ],
)
def test_a_reply_has_the_form_that_is_asked(server, path, fields, expected):
    assert "".join(answer(server, path, max_tokens=200, **fields).split()) == expected


def test_two_forms_are_refused(server):
    message = server.refusal(CHAT, USUAL[CHAT] | {"guided_json": {}, "guided_regex": "a"})
    assert "'guided_json' and 'guided_regex'" in message


@pytest.mark.parametrize(
    ("bias", "expected"),
    [
        ({str(A): 100}, "aaa"),
        ({"b": 100}, "bbb"),
        ([[A, 60], [B, 100], ["a", 90]], "aaa"),
        ([["ab", 100], [A, False]], "bbb"),
    ],
)
def test_the_forms_of_logit_bias(server, bias, expected):
    assert answer(server, COMPLETIONS, logit_bias=bias, max_tokens=3) == expected


@pytest.mark.parametrize("bias", [{"300": 1}, {"-1": 1}, {"5": True}, [[5]], [[1.5, 1]], "a"])
def test_a_wrong_logit_bias_is_refused(server, bias):
    assert "'logit_bias'" in server.refusal(COMPLETIONS, USUAL[COMPLETIONS] | {"logit_bias": bias})


def test_stop_token_ids(server):
    forced = {"logit_bias": {"a": 100}, "max_tokens": 3}
    assert answer(server, COMPLETIONS, stop_token_ids=[B], **forced) == "aaa"
    assert answer(server, COMPLETIONS, stop_token_ids=[B, A], **forced) == ""


def test_n_probs(server):
    [token] = ask(server, CHAT, n_probs=3, max_tokens=1, **OFF)["choices"][0]["logprobs"]["content"]
    assert len(token["top_logprobs"]) == 3


def test_where_the_reasoning_goes(server):
    def message(**fields):
        return message_of(ask(server, CHAT, **THOUGHT, **fields))

    assert message() == say("assistant", "Yes.", reasoning_content="Hm.")
    assert message(include_reasoning=False) == say("assistant", "Yes.")
    assert message(reasoning={"exclude": True}) == say("assistant", "Yes.")
    assert message(reasoning_format="none")["content"].endswith("Hm.</think>Yes.")


def test_how_a_prompt_ends(server):
    history = [QUESTION, say("assistant", "So")]
    closed = "<|im_start|>user\nGo.<|im_end|><|im_start|>assistant\nSo<|im_end|>"
    opening = "<|im_start|>assistant\n<think></think>"
    assert prompt(server, history, add_generation_prompt=False) == closed
    assert prompt(server, history, continue_final_message=False) == closed + opening
    continued = prompt(server, history, continue_final_message=True, add_generation_prompt=False)
    assert continued == prompt(server, [QUESTION]) + "So"
    body = USUAL[CHAT] | {"continue_final_message": True}
    assert "'continue_final_message'" in server.refusal(CHAT, body)


def test_a_salt_keeps_cached_prompts_apart(server):
    def cached(salt):
        return cached_tokens(server.complete("salted " * 30, cache_salt=salt, max_tokens=1))

    assert [cached(salt) > 0 for salt in ("a", "b", "a")] == [False, False, True]


def test_the_servers_flags_hold_for_requests_that_do_not_say(workspace):
    flags = ["--reasoning-budget", 4, "--reasoning-effort", "low", "--reasoning-format", "none"]
    endless = {"logit_bias": {"a": 100}, "max_tokens": 30}
    with field_server(workspace, *flags) as server:
        assert "assistantlow\n" in prompt(server, [QUESTION], enable_thinking=True)
        asked = prompt(server, [QUESTION], enable_thinking=True, reasoning_effort="high")
        assert "assistanthigh\n" in asked
        assert "</think>" in message_of(ask(server, CHAT, **endless))["content"]
        for fields, length in [({}, 4), ({"thinking_budget_tokens": 7}, 7)]:
            reply = ask(server, CHAT, reasoning_format="auto", **endless, **fields)
            assert message_of(reply)["reasoning_content"] == "a" * length
