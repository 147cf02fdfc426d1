"""llama-server's own routes, in the forms that its README gives."""

import re
from contextlib import closing

import pytest

from models.chat_models import CONTEXT, EVERY_TAG, chat_artifact, every_tag_artifact, say
from support.serving import (
    CHAT,
    COMPLETIONS,
    ENDLESS,
    ENDLESS_CONTEXT,
    Server,
    text_of,
    wait_for,
)

COMPLETION = "/completion"
A, B = (EVERY_TAG.byte_token(byte) for byte in b"ab")
END = 2


@pytest.fixture(scope="module")
def server(workspace):
    with Server("-m", every_tag_artifact(workspace), "--alias", "tiny", "--top-k", 7) as server:
        yield server


def scripted(server, script, **fields):
    """Returns the reply, after checking that a stream of it says the same."""
    body = {"prompt": "Go", "guided_choice": [script], "return_tokens": True, **fields}
    body["logit_bias"] = {END: 100}  # Any of the stop tokens could otherwise end the script.
    reply, chunks = server.request(COMPLETION, body), server.stream(COMPLETION, body)
    assert [chunk["stop"] for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
    assert "".join(chunk["content"] for chunk in chunks[:-1]) == reply["content"]
    assert [token for chunk in chunks for token in chunk["tokens"]] == reply["tokens"]
    for name in ("stop_type", "stopping_word", "tokens_predicted", "has_new_line"):
        assert chunks[-1][name] == reply[name]
    return reply


def test_a_completion_and_how_it_ends(server):
    reply = scripted(server, "ab", seed=5)
    expected = {"content": "ab", "tokens": [A, B, END], "stop": True, "stop_type": "eos"}
    expected |= {"model": "tiny", "prompt": "<|endoftext|>Go", "truncated": False}
    expected |= {"tokens_evaluated": 3, "tokens_predicted": 3, "has_new_line": False}
    assert {name: reply[name] for name in expected} == expected
    assert {"seed": 5, "top_k": 7, "n_predict": -1}.items() <= reply["generation_settings"].items()
    for fields, ending in [
        ({"n_predict": 2}, ("a\n", "limit", "")),
        ({"n_predict": 0}, ("", "limit", "")),
        ({"stop": ["üc"]}, ("a\nb", "word", "üc")),
        ({"stop": ["cde"]}, ("a\nbücd", "eos", "")),
    ]:
        reply = scripted(server, "a\nbücd", **fields)
        assert (reply["content"], reply["stop_type"], reply["stopping_word"]) == ending
    full = server.request(COMPLETION, {"prompt": [A] * (CONTEXT - 2), "ignore_eos": True})
    assert (full["tokens_predicted"], full["truncated"], full["tokens"]) == (2, True, [])


def test_the_forms_of_a_prompt(server):
    forms = ["ab", [A, B], ["a", B], [A, "b"], {"prompt_string": "ab"}]
    spelled = ["<|endoftext|>ab", "ab", "<|endoftext|>ab", "ab", "<|endoftext|>ab"]
    body = {"n_predict": 4, "temperature": 0}
    alone = [server.request(COMPLETION, body | {"prompt": form}) for form in forms]
    assert [reply["prompt"] for reply in alone] == spelled
    together = server.request(COMPLETION, body | {"prompt": forms, "n_cmpl": 2})
    assert [reply["index"] for reply in together] == list(range(10))
    assert [reply["content"] for reply in together[1::2]] == [reply["content"] for reply in alone]
    assert alone[0]["content"] == text_of(server.request(COMPLETIONS, body | {"prompt": "ab"}))
    image = {"prompt_string": "a", "multimodal_data": ["AA=="]}
    assert "text only" in server.refusal(COMPLETION, {"prompt": image})


def test_probabilities_come_with_each_token(server):
    body = {"prompt": "Go", "n_predict": 3, "n_probs": 4, "seed": 1, "ignore_eos": True}
    entries = server.request(COMPLETION, body)["completion_probabilities"]
    openai = server.request(COMPLETIONS, body)["choices"][0]["logprobs"]["token_logprobs"]
    assert [entry["logprob"] for entry in entries] == openai
    assert [len(entry["top_logprobs"]) for entry in entries] == [4] * 3
    chunks = server.stream(COMPLETION, body)[:3]
    assert [chunk["completion_probabilities"] for chunk in chunks] == [[each] for each in entries]


def test_response_fields(server):
    fields = ["content", "timings/predicted_n", "timings/absent", "content/deeper", ""]
    body = {"prompt": "Go", "guided_choice": ["a"], "response_fields": fields}
    assert server.request(COMPLETION, body) == {"content": "a", "timings/predicted_n": 2}


@pytest.mark.parametrize(
    ("fields", "content", "stop_type"),
    [
        ({"n_indent": 1}, "a\n  b\n\t c\n d", "eos"),
        ({"n_indent": 2}, "a\n  b\n\t c\n ", "limit"),
        ({"n_indent": 3}, "a\n  ", "limit"),
        # A picosecond has passed by any line break, and a year by none.
        ({"t_max_predict_ms": 1e-9}, "a\n", "limit"),
        ({"t_max_predict_ms": 3e10}, "a\n  b\n\t c\n d", "eos"),
    ],
)
def test_limits_on_lines(server, fields, content, stop_type):
    reply = scripted(server, "a\n  b\n\t c\n d", **fields)
    assert (reply["content"], reply["stop_type"]) == (content, stop_type)


def test_props(server, workspace):
    props = server.request("/props")
    expected = {"total_slots": 4, "model_alias": "tiny", "chat_template": EVERY_TAG.template}
    expected |= {"bos_token": "<|endoftext|>", "eos_token": "<|im_end|>", "is_sleeping": False}
    assert expected.items() <= props.items()
    assert props["model_path"] == str(every_tag_artifact(workspace))
    defaults = props["default_generation_settings"]
    assert (defaults["n_ctx"], defaults["params"]["top_k"]) == (CONTEXT, 7)
    # A client may send these settings back, and then gets a new seed each time.
    body = defaults["params"] | {"prompt": "Go", "max_tokens": 1}
    seeds = {server.request(COMPLETION, body)["generation_settings"]["seed"] for _ in range(3)}
    assert len(seeds) > 1


def test_a_chats_tokens_are_counted(server):
    body = {"messages": [say("user", "Hi")], "max_tokens": 0}
    count = server.request(f"{CHAT}/input_tokens", body)["input_tokens"]
    assert count == server.request(CHAT, body)["usage"]["prompt_tokens"]


def test_metrics_have_llama_servers_names_too(server):
    def counters():
        text = server.request("/metrics")
        return {name: float(value) for name, value in re.findall(r"\nllamacpp:(\w+) (.+)", text)}

    before = counters()
    body = {"prompt": "Count", "n_predict": 5, "ignore_eos": True, "cache_prompt": False}
    server.request(COMPLETION, body)
    after = counters()
    for name, growth in [("prompt_tokens_total", 6), ("tokens_predicted_total", 5)]:
        assert after[name] - before[name] == growth


def test_slots_show_a_request_only_to_its_own_key_and_its_prompt_to_nobody(workspace):
    artifact = chat_artifact(workspace, "small", context=ENDLESS_CONTEXT, sequences=5)
    ann, bob = ({"Authorization": f"Bearer {key}"} for key in ("ann", "bob"))
    secret = {"prompt": "secret", "stop": ["secret"], "stream": False}

    def busy(key):
        return [slot for slot in server.request("/slots", headers=key) if slot["is_processing"]]

    with Server("-m", artifact, "--api-key", "ann,bob") as server:
        for path, body in [("/slots", None), ("/props", None), (COMPLETION, {}), ("/infill", {})]:
            server.refusal(path, body, 401)
        assert [slot["id"] for slot in server.request("/slots", headers=bob)] == list(range(5))
        with closing(server.send(COMPLETION, ENDLESS | secret, headers=ann)):
            wait_for(lambda: busy(ann) and busy(ann)[0]["next_token"][0]["n_decoded"])
            [own], [other] = busy(ann), busy(bob)
            assert own["n_prompt_tokens"] == len("secret")
            assert set(other) == {"id", "n_ctx", "speculative", "is_processing"}
            assert "secret" not in f"{own}{server.request('/props', headers=ann)}"
        wait_for(lambda: not busy(ann))


def test_slots_tell_a_load_balancer_when_all_are_busy(workspace):
    artifact = chat_artifact(workspace, "small", context=ENDLESS_CONTEXT, sequences=5)
    with Server("-m", artifact, "--parallel", 1) as server:
        server.request("/slots?fail_on_no_slot=1")
        with closing(server.send(COMPLETION, ENDLESS | {"stream": False})):
            wait_for(lambda: server.request("/slots")[0]["is_processing"])
            assert "busy" in server.refusal("/slots?fail_on_no_slot=1", status=503)


def test_slots_can_be_turned_off(workspace):
    with Server("-m", every_tag_artifact(workspace), "--no-slots") as server:
        assert "--no-slots" in server.refusal("/slots", status=501)
        assert not server.request("/props")["endpoint_slots"]
