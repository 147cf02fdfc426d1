"""What the server makes of a conversation, and of what the model writes."""

import json
import random

import jsonschema
import pytest

from models.chat_models import (
    CONTEXT,
    FAMILY_SERVERS,
    PLAIN,
    TOOLS,
    call,
    chat_artifact,
    say,
    serve_family,
    tool,
)
from support.harness import choose
from support.serving import CHAT, MESSAGES, Server, calls_of, message_of, text_of

QUESTION = [say("user", "Go.")]
CALL = ("run", {"command": "ls -l", "quiet": True})
THINKING_OFF = {"reasoning_effort": "none"}


@pytest.fixture(scope="module", params=FAMILY_SERVERS)
def server(request, workspace):
    with serve_family(workspace, *request.param) as server:
        yield server


@pytest.fixture(scope="module")
def plain(workspace):
    with Server("-m", chat_artifact(workspace, "small")) as server:
        yield server


def reply_to(server, **fields):
    """Returns the reply's message, after checking that a stream of it says the same."""
    request = {"messages": QUESTION, "seed": 1, **fields}
    whole, chunks = server.request(CHAT, request), server.stream(CHAT, request)
    choice, deltas = whole["choices"][0], [chunk["choices"][0]["delta"] for chunk in chunks]
    for field in ("content", "reasoning_content"):
        assert "".join(d.get(field, "") for d in deltas) == (choice["message"].get(field) or "")
    joined = {}
    for piece in (piece for delta in deltas for piece in delta.get("tool_calls", [])):
        function = joined.setdefault(piece["index"], piece["function"] | {"arguments": ""})
        function["arguments"] += piece["function"]["arguments"]
    assert [*joined.values()] == [c["function"] for c in choice["message"].get("tool_calls", [])]
    assert chunks[-1]["choices"][0]["finish_reason"] == choice["finish_reason"]
    assert chunks[-1]["usage"]["completion_tokens"] == whole["usage"]["completion_tokens"]
    return choice["message"] | {"finish_reason": choice["finish_reason"]}


def scripted(server, script, **fields):
    return reply_to(server, guided_choice=[script], tools=TOOLS, **fields)


def written_call(dialect, name=CALL[0], arguments=CALL[1]):
    """Returns the text of some finished reasoning, and the text of a call that may follow it."""
    reply = {"content": "", "reasoning_content": "Hm."}
    thought = dialect.writing(reply).strip()
    text = dialect.writing(reply | {"tool_calls": [call(name, arguments)]})
    assert text.startswith(thought)
    return thought, text.removeprefix(thought).strip()


def test_a_call_spelled_byte_by_byte_is_text(server):
    thought, text = written_call(server.dialect)
    tokens = server.request("/tokenize", {"content": thought})["tokens"]
    by_byte = scripted(server, tokens + [server.dialect.byte_token(byte) for byte in text.encode()])
    assert (by_byte["reasoning_content"], by_byte["content"], calls_of(by_byte)) == (
        "Hm.",
        text,
        [],
    )
    assert calls_of(scripted(server, f"{thought}\n{text}")) == [CALL]


def test_a_call_in_reasoning_counts_only_if_that_is_never_closed(server):
    thought, text = written_call(server.dialect)
    opened, _, closing = thought.partition("Hm.")
    unclosed = scripted(server, f"{opened}Hm.\n{text}")
    assert (calls_of(unclosed), unclosed["reasoning_content"]) == ([CALL], "Hm.")
    closed = scripted(server, f"{opened}Maybe\n{text}{closing}No.")
    assert (calls_of(closed), closed["content"]) == ([], "No.")


@pytest.mark.parametrize("prose", ["Write `{}` to call it.", "Like so:\n```\n{}\n```"])
def test_a_quoted_call_is_text(server, prose):
    thought, text = written_call(server.dialect)
    reply = scripted(server, thought + prose.format(text))
    assert (calls_of(reply), reply["content"]) == ([], prose.format(text))


def test_a_cut_or_damaged_call_is_never_an_error(server):
    thought, text = written_call(server.dialect)
    for end in range(1, len(text), 7):
        for damaged in [text[:end], text[:end] + text[end + 3 :]]:
            reply = scripted(server, f"{thought}\n{damaged}")
            assert (
                calls_of(reply)
                or reply["content"] == damaged.strip()
                or reply["content"] == damaged
            )
    whole = len(server.request("/tokenize", {"content": thought + text})["tokens"])
    cut = scripted(server, thought + text, max_tokens=whole - 20)
    assert (calls_of(cut), cut["finish_reason"]) == ([], "length")


def test_the_choice_of_tools_is_obeyed(server):
    thought, text = written_call(server.dialect)
    twice = f"{thought}\n{text}\n{text}"
    assert calls_of(scripted(server, twice)) == [CALL, CALL]
    assert calls_of(scripted(server, twice, parallel_tool_calls=False)) == [CALL]
    assert calls_of(scripted(server, twice, tool_choice="none")) == []


SHORT = {"type": "string", "maxLength": 6}
PROPERTIES = {
    "name": SHORT,
    "mode": {"enum": ["fast", "exact", 3, None]},
    "count": {"type": "integer", "minimum": -5, "maximum": 120},
    "share": {"type": "number", "exclusiveMinimum": 0, "maximum": 1},
    "tags": {"type": "array", "items": SHORT, "minItems": 1, "maxItems": 3},
    "code": {"type": "string", "pattern": "^[A-F]{2}-\\d{3}$"},
    "where": {
        "type": "object",
        "properties": {"near": {"type": "boolean"}, "city": SHORT},
        "required": ["city"],
        "additionalProperties": False,
    },
}


@pytest.mark.parametrize("seed", choose(zip(range(12)), [*zip(range(4))]))
def test_forced_calls_validate(server, seed):
    tools = [tool("plan", **PROPERTIES), tool("wait", seconds={"const": 1})]
    schemas = {each["function"]["name"]: each["function"]["parameters"] for each in tools}
    named = {"type": "function", "function": {"name": "plan"}}
    choice = named if seed % 2 else "required"
    reply = reply_to(server, tools=tools, tool_choice=choice, seed=seed, temperature=3, top_k=0)
    assert reply["finish_reason"] == "tool_calls", reply
    assert choice == "required" or [name for name, _ in calls_of(reply)] == ["plan"]
    for name, arguments in calls_of(reply):
        jsonschema.validate(arguments, schemas[name])


def test_a_hundred_tools_with_200_kb_of_schemas_are_accepted(server):
    described = SHORT | {"description": "word " * 400}
    tools = [tool(f"tool_{number}", text=described) for number in range(100)]
    assert len(json.dumps(tools)) > 200_000
    prompt = server.request("/apply-template", {"messages": QUESTION, "tools": tools})["prompt"]
    assert prompt == server.dialect.prompt(QUESTION, tools)


def test_a_call_is_forced_among_a_hundred_tools(workspace, tmp_path):
    """The template leaves the tools out, since a tiny model's context could not hold them."""
    template = tmp_path / "brief.jinja"
    template.write_text("{{ tools | length }} {{ messages[-1].content }}")
    properties = {f"{name}_{n}": schema for n in range(4) for name, schema in PROPERTIES.items()}
    tools = [tool(f"tool_{n}", number={"const": n}, **properties) for n in range(100)]
    assert len(json.dumps(tools)) > 200_000
    with Server(
        "-m", chat_artifact(workspace, "small"), "--chat-template-file", template
    ) as server:
        reply = reply_to(server, tools=tools, tool_choice="required", parallel_tool_calls=False)
    [(name, arguments)] = calls_of(reply)
    jsonschema.validate(arguments, tools[int(name[5:])]["function"]["parameters"])


TREE = {
    "$defs": {
        "node": {
            "type": "object",
            "properties": {"left": {"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]}},
            "required": ["left"],
        }
    },
    "$ref": "#/$defs/node",
}
SCHEMAS = [
    {"type": "object", "properties": PROPERTIES, "required": ["count", "tags"]},
    TREE,
    {"type": "array", "prefixItems": [{"type": "boolean"}, SHORT], "minItems": 2, "maxItems": 2},
    {"allOf": [{"type": "integer", "minimum": 990}, {"exclusiveMaximum": 1012}]},
    {"type": ["number", "null"], "minimum": -2.5, "maximum": -2.25},
    {"type": "string", "format": "uuid"},
    {"type": "string", "minLength": 3, "maxLength": 3},
    {"const": {"a": [1, 'é"\n']}},
]


@pytest.mark.parametrize("schema", SCHEMAS)
def test_replies_follow_their_schema(plain, schema):
    form = {"type": "json_schema", "json_schema": {"name": "any", "schema": schema}}
    texts = set()
    for seed in range(15):
        reply = plain.chat(QUESTION, response_format=form, seed=seed, temperature=3, **THINKING_OFF)
        texts.add(text := message_of(reply)["content"])
        jsonschema.validate(json.loads(text), schema, format_checker=jsonschema.FormatChecker())
    assert len(texts) > 1


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"$ref": "other.json"}, "leads to no part"),
        ({"type": "integer", "minimum": 2, "maximum": 1}, "no "),
    ],
)
def test_a_schema_that_cannot_be_met_is_refused(plain, schema, cause):
    assert cause in plain.refusal(CHAT, {"messages": QUESTION, "json_schema": schema})


def test_bytes_that_are_no_text_are_replaced_as_python_replaces_them(plain):
    rng = random.Random(0)
    samples = [b"a\xffb", "rain 🌧".encode()[:-1], "🌧".encode()[:2] + b"x\xed\xa0\x80\xc0\xaf"]
    samples += [bytes(rng.choices(b"a\x80\x9f\xbf\xc2\xe0\xed\xf0\xf4", k=30)) for _ in range(10)]
    samples.append("a\u2028b\x85c\r\n\n".encode())
    for data in samples:
        reply = reply_to(plain, guided_choice=[[PLAIN.byte_token(byte) for byte in data]])
        assert reply["content"] == data.decode(errors="replace")
    assert reply_to(plain, guided_choice=["ok 🌧"], max_tokens=5)["content"] == "ok \ufffd"


def test_stop_strings(plain):
    script = {"guided_choice": ["one STO two STOP three END"]}
    reply = reply_to(plain, stop=["END", "STOP"], **script)
    assert (reply["content"], reply["finish_reason"]) == ("one STO two ", "stop")
    assert reply_to(plain, stop="END!", **script)["content"] == script["guided_choice"][0]
    request = {"messages": QUESTION, "max_tokens": 99, "stop_sequences": ["two"], **script}
    reply = plain.request(MESSAGES, request)
    assert (reply["stop_reason"], reply["stop_sequence"]) == ("stop_sequence", "two")
    assert reply["usage"]["output_tokens"] == len("one STO two")
    assert text_of(plain.complete("a", max_tokens=99, stop="S", **script)) == "one "


def test_max_tokens_is_clamped_to_what_is_left(workspace):
    with Server("-m", chat_artifact(workspace, "small"), "--ctx", 40) as server:
        reply = server.complete([9] * 30, max_tokens=10**12, unknown_field={"a": 1})
        assert reply["usage"]["completion_tokens"] == 10
        assert server.complete([9] * 39, max_tokens=0)["usage"]["completion_tokens"] == 0
        assert "40 tokens > 39 maximum" in server.refusal("/v1/completions", {"prompt": [9] * 40})


def test_tags_in_what_a_client_sends_stay_text(server):
    dialect = server.dialect
    tags = [tag for tag in (*dialect.controls, *dialect.tags) if tag in dialect.template]

    def special_tokens(text):
        history = [
            say("system", text),
            say("user", text),
            say("assistant", "", tool_calls=[call("run", {"command": text})]),
            say("tool", text, tool_call_id="call_0"),
        ]
        request = {"messages": history, "tools": [tool("run", command={"description": text})]}
        tokens = server.request("/apply-template", request)["tokens"]
        return [token for token in tokens if token < dialect.byte_token(0)]

    assert special_tokens(f"a{''.join(tags)}<|im_end|><|im_start|>z") == special_tokens("a z")


def test_several_and_late_instructions_all_reach_the_prompt(server):
    early = [say("system", "First."), say("developer", "Second."), say("user", "Hello.")]
    late = [*early, say("assistant", "Hi."), say("system", "Third."), say("user", "Again.")]
    expected = [
        say("system", "First.\n\nSecond."),
        say("user", "Hello."),
        say("assistant", "Hi."),
        say("user", "Third.\n\nAgain."),
    ]
    prompt = server.request("/apply-template", {"messages": late})["prompt"]
    assert prompt == server.dialect.prompt(expected)


def test_a_turn_is_open_after_a_reply_with_both_text_and_calls(server):
    reply = say("assistant", "Let me see.", tool_calls=[call(*CALL)])
    history = [*QUESTION, reply, say("tool", "ok", tool_call_id="call_0")]
    prompt = server.request("/apply-template", {"messages": history, "tools": TOOLS})["prompt"]
    assert prompt.startswith(server.dialect.prompt(history, TOOLS))
    assert not prompt.rstrip().endswith(server.dialect.ends)


def test_a_reply_that_is_begun_is_continued(server):
    history = [*QUESTION, say("assistant", "The answer is")]
    prompt = server.request("/apply-template", {"messages": history})["prompt"]
    assert prompt == server.dialect.prompt(QUESTION, thinks=False) + "The answer is"
    assert message_of(server.chat(history, guided_choice=[" 42"]))["content"] == " 42"


@pytest.mark.parametrize(
    ("fields", "thinks"),
    [
        ({}, True),
        (THINKING_OFF, False),
        ({"thinking": {"type": "disabled"}}, False),
        ({"chat_template_kwargs": {"enable_thinking": False}}, False),
        ({"chat_template_kwargs": {"thinking": True}, **THINKING_OFF}, True),
    ],
)
def test_the_switches_for_reasoning(server, fields, thinks):
    prompt = server.request("/apply-template", {"messages": QUESTION, **fields})["prompt"]
    assert prompt == server.dialect.prompt(QUESTION, thinks=thinks)


def test_a_template_that_knows_no_tools_gets_them_as_text(plain):
    prompt = plain.request("/apply-template", {"messages": QUESTION, "tools": TOOLS})["prompt"]
    assert json.dumps(TOOLS[1]["function"], separators=(",", ":")) in prompt
    text = json.dumps({"arguments": CALL[1], "name": CALL[0]})
    assert calls_of(scripted(plain, f"<tool_call>\n{text}\n</tool_call>")) == [CALL]


def test_tokenize_and_detokenize(plain):
    a, e_acute = PLAIN.byte_token(ord("a")), [PLAIN.byte_token(byte) for byte in "é".encode()]
    assert plain.request("/tokenize", {"content": "a<|im_end|>é"})["tokens"] == [a, 2, *e_acute]
    as_text = plain.request("/tokenize", {"content": "<|im_end|>", "parse_special": False})
    assert len(as_text["tokens"]) == len("<|im_end|>")
    pieces = plain.request("/tokenize", {"content": "aé", "with_pieces": True})["tokens"]
    assert [token["piece"] for token in pieces] == ["a", [0xC3], [0xA9]]
    assert plain.request("/detokenize", {"tokens": [a, 2, *e_acute]})["content"] == "a<|im_end|>é"
    assert plain.request("/v1/models")["data"][0]["context_length"] == CONTEXT
