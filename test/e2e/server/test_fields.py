"""Each field of a request has its effect, is refused by name, or cannot change an answer.

The survey at the end sends every field of the official clients, and sees an effect as a change in
the number of tokens. The tests before it cover the effects that those numbers do not show.
"""

import json
from contextlib import closing
from functools import cache, partial
from typing import Literal, Required, TypedDict

import pytest

from models.chat_models import PLAIN, call, say
from support.field_server import (
    CONTEXT,
    LOADED,
    OFF,
    QUESTION,
    USUAL,
    answer,
    ask,
    calls_in,
    declared,
    field_server,
    prompt,
    prompt_tokens,
    size,
    tokens_in,
    written,
)
from support.field_tables import COUNT, EXTRA_MEMBERS, INERT, REFUSED, REQUEST_TYPES
from support.request_types import Survey, with_member
from support.serving import CHAT, COMPLETIONS, MESSAGES, RESPONSES

CHATS = pytest.mark.parametrize("path", [CHAT, MESSAGES, RESPONSES])
AGAIN = say("user", "Again.")
CLOSED = {"type": "object", "additionalProperties": False}
THOUGHT = {"guided_choice": ["Hm ü.</think>Yes."]}
# Patterns for the fields that have tests of their own here, and that the survey therefore skips.
SHOWN = []


def shows(paths):
    """Marks a test as the one that shows the effects of these fields."""
    SHOWN.extend(paths.split())
    return lambda test: test


@pytest.fixture(scope="module")
def server(workspace):
    with field_server(workspace) as server:
        yield server


@shows("^seed ^temperature ^top_p ^frequency_penalty ^presence_penalty ^logit_bias")
@pytest.mark.parametrize("path", [CHAT, COMPLETIONS, RESPONSES])
def test_sampling(server, path):
    greedy = answer(server, path, temperature=0)
    assert answer(server, path, temperature=0, seed=2) == greedy
    assert answer(server, path, temperature=2, top_p=0) == greedy
    assert answer(server, path, temperature=2) != greedy
    assert answer(server, path, temperature=2) != answer(server, path, temperature=2, seed=2)
    forced = {"logit_bias": {PLAIN.byte_token(ord("x")): 100}, "max_tokens": 4}
    assert answer(server, path, **forced) == "xxxx"
    for penalty in ("frequency_penalty", "presence_penalty"):
        assert answer(server, path, **forced, **{penalty: 200}).count("x") == 1


@pytest.mark.quick
@shows("^stop ^stop_sequences")
def test_stop_strings(server):
    for path, name in [(CHAT, "stop"), (COMPLETIONS, "stop"), (MESSAGES, "stop_sequences")]:
        assert answer(server, path, guided_choice=["one two"], **{name: ["two"]}) == "one "


@shows("^prompt_cache_options(/prewarm)?")
def test_the_length_of_a_reply(server):
    assert answer(server, RESPONSES, guided_choice=["abc"], max_output_tokens=2) == "ab"
    assert answer(server, RESPONSES, prompt_cache_options={"prewarm": True}) == ""
    full = [say("user", "x" * (CONTEXT - 60))]
    for most, reason in [(2, "max_tokens"), (99, "model_context_window_exceeded")]:
        reply = ask(server, MESSAGES, messages=full, max_tokens=most, ignore_eos=True)
        assert reply["stop_reason"] == reason


@pytest.mark.quick
@shows("^stream ^stream_options stream_options/include_usage")
@pytest.mark.parametrize("path", [CHAT, COMPLETIONS, MESSAGES, RESPONSES])
def test_streams(server, path):
    body = USUAL[path] | {"max_tokens": 1}
    assert server.stream(path, body)
    if path in (CHAT, COMPLETIONS):
        last = server.stream(path, body | {"stream_options": {"include_usage": True}})[-1]
        assert (last["choices"], last["usage"]["completion_tokens"]) == ([], 1)


@shows("^n ^echo")
def test_choices_and_echo(server):
    assert len(ask(server, CHAT, n=2, max_tokens=1)["choices"]) == 2
    assert answer(server, COMPLETIONS, echo=True, max_tokens=0) == "Go."


@shows("^logprobs ^top_logprobs ^include")
def test_log_probabilities(server):
    script = {"guided_choice": ["ab"], **OFF}
    chat = ask(server, CHAT, logprobs=True, top_logprobs=1, **script)["choices"][0]["logprobs"]
    plain = ask(server, COMPLETIONS, logprobs=1, **script)["choices"][0]["logprobs"]
    assert [entry["token"] for entry in chat["content"]][:2] == plain["tokens"][:2] == ["a", "b"]
    [message] = ask(server, RESPONSES, top_logprobs=1, **script)["output"]
    assert message["content"][0]["logprobs"] == chat["content"][:2]

    body = USUAL[RESPONSES] | THOUGHT | {"include": ["message.output_text.logprobs"]}
    deltas = [e for e in server.stream(RESPONSES, body) if e["type"].endswith("output_text.delta")]
    assert [entry["token"] for delta in deltas for entry in delta["logprobs"]] == list("Yes.")


@pytest.mark.quick
@shows(
    "^response_format(:*/json_schema)? (text|output_config)/format (json_schema|format:*)/schema"
)
@pytest.mark.parametrize("schema", [{"const": 7}, None])
def test_formats(server, schema):
    form = {"type": "json_schema", "schema": schema} if schema else {"type": "json_object"}
    update = {"type": "configuration_update", "text": {"format": form}}
    other = {"format": {"type": "json_schema", "schema": {"const": 8}}}
    for path, fields in [
        (CHAT, {"response_format": form | {"json_schema": {"schema": schema}}}),
        (RESPONSES, {"text": {"format": form}}),
        (RESPONSES, {"text": other, "input": [update, QUESTION]}),
        (MESSAGES, {"output_config": {"format": form}}),
    ]:
        assert answer(server, path, **fields).lstrip().startswith("7" if schema else "{")


@shows("^tool_choice tool_choice:*/(name|mode|tools|function|custom|allowed_tools)")
@shows("tool_choice:*/(function|custom|allowed_tools)/(name|mode|tools)")
@pytest.mark.parametrize(
    ("path", "choice", "names"),
    [
        (CHAT, "required", "fgh"),
        (CHAT, {"type": "function", "function": {"name": "g"}}, "g"),
        (
            CHAT,
            {
                "type": "allowed_tools",
                "allowed_tools": {"mode": "required", "tools": [declared(CHAT, "h")]},
            },
            "h",
        ),
        (RESPONSES, {"type": "function", "name": "g"}, "g"),
        (
            RESPONSES,
            {"type": "allowed_tools", "mode": "required", "tools": [declared(RESPONSES, "h")]},
            "h",
        ),
        (MESSAGES, {"type": "any"}, "fgh"),
        (MESSAGES, {"type": "tool", "name": "g"}, "g"),
    ],
)
def test_the_choice_of_tools(server, path, choice, names):
    tools = [declared(path, name, CLOSED) for name in "fgh"]
    for seed in range(4):
        reply = ask(server, path, tools=tools, tool_choice=choice, seed=seed, max_tokens=200)
        assert {name for name, _ in calls_in(reply)} <= set(names)
        assert calls_in(reply)
    assert size(server, path, tools=tools, tool_choice="none") == size(server, path)


def test_a_builtin_tool_can_be_forced(server):
    bias = {"logit_bias": {"]": 100, "}": 100}, "max_tokens": 200}
    tools = [{"type": "apply_patch"}, {"type": "shell"}]
    [made] = ask(server, RESPONSES, tools=tools, tool_choice={"type": "shell"}, **bias)["output"]
    assert (made["type"], made["action"]) == ("shell_call", {"commands": []})


@pytest.mark.quick
@shows("^parallel_tool_calls disable_parallel_tool_use")
@CHATS
def test_one_call_at_a_time(server, path):
    request = {"tools": [declared(path, "f")], **written(("f", {}), ("f", {}))}
    single = {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}
    single = single if path == MESSAGES else {"parallel_tool_calls": False}
    assert len(calls_in(ask(server, path, **request))) == 2
    assert len(calls_in(ask(server, path, **request, **single))) == 1


@shows("(function|*:(function|custom|bash_*|text_editor_*|memory_*))/strict")
@CHATS
def test_a_strict_tool_is_never_called_with_wrong_arguments(server, path):
    def reply(strict):
        tools = [declared(path, "f", CLOSED, strict=strict)]
        connection = server.send(path, USUAL[path] | {"tools": tools, **written(("f", {"a": 1}))})
        response = connection.getresponse()
        calls = calls_in(json.load(response)) if response.status == 200 else []
        connection.close()
        return calls

    assert (reply(False), reply(True)) == ([("f", {"a": 1})], [])


@shows("input:compaction_trigger")
def test_only_a_last_item_triggers_a_compaction(server):
    def kinds(*items):
        reply = ask(server, RESPONSES, input=items, guided_choice=["A."], **OFF)
        return [item["type"] for item in reply["output"]]

    trigger = {"type": "compaction_trigger"}
    assert (kinds(QUESTION, trigger), kinds(trigger, QUESTION)) == (["compaction"], ["message"])


@shows("defer_loading *:tool_search/execution")
def test_a_deferred_tool_is_hidden_until_it_is_found(server):
    def sizes(path, history, *others):
        own, key = declared(path, "find"), "input" if path == RESPONSES else "messages"
        return [
            size(server, path, tools=[own, *tools, *others], **{key: history})
            for tools in ([], [declared(path, "f", defer_loading=True)], [declared(path, "f")])
        ]

    reference = {"type": "tool_reference", "tool_name": "f"}
    found = say("user", [{"type": "tool_result", "content": [reference]}])
    loaded = {"type": "tool_search_output", "tools": [declared(RESPONSES, "f", defer_loading=True)]}
    hosted = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
    for path in (MESSAGES, RESPONSES):
        without, deferred, offered = sizes(path, [QUESTION])
        assert without == deferred < offered
    without, deferred, offered = sizes(MESSAGES, [QUESTION], hosted)
    assert without < deferred == offered
    without, deferred, offered = sizes(MESSAGES, [QUESTION, found])
    assert without + tokens_in(server, f"\n{LOADED.format('f')}") == deferred > offered
    without, deferred, offered = sizes(RESPONSES, [QUESTION, loaded])
    assert without == deferred > offered


@shows("(content|tool_changes):tool_(addition|removal)(/tool)? tool:tool_reference/name")
@shows("tools/(add|remove|replace) reference (reference|remove):*(/(type|name|namespace))?")
def test_tools_come_and_go_in_a_conversation(server):
    def offering(path, names, *history, deferred=""):
        tools = [declared(path, name, defer_loading=name in deferred) for name in names]
        key = "input" if path == RESPONSES else "messages"
        return size(server, path, tools=tools, **{key: [QUESTION, *history]})

    def change(kind):
        tool = {"type": "tool_reference", "name": "g"}
        return say("system", [{"type": f"tool_{kind}", "tool": tool}])

    def update(**tools):
        return {"type": "configuration_update", "tools": tools}

    g = {"type": "function", "name": "g"}
    one, two = offering(MESSAGES, "f"), offering(MESSAGES, "fg")
    later = offering(MESSAGES, "f", say("user", LOADED.format("g")))
    assert one < two < later
    assert offering(MESSAGES, "fg", change("removal")) == one
    assert offering(MESSAGES, "fg", change("addition"), deferred="g") == later
    assert offering(RESPONSES, "fg", update(remove=[g])) == one
    assert offering(RESPONSES, "fg", update(add=[{"reference": g}]), deferred="g") == later
    assert offering(RESPONSES, "fgh", update(replace=[{"reference": g}])) == one
    assert offering(RESPONSES, "f", update(add=[{"definition": g}])) == later


@shows("tool_call_id tool_use_id input:*_output/call_id")
@pytest.mark.parametrize(
    ("path", "kind"),
    [
        (CHAT, "tool"),
        (MESSAGES, "tool_result"),
        (MESSAGES, "mcp_tool_result"),
        (RESPONSES, "function_call_output"),
        (RESPONSES, "shell_call_output"),
    ],
)
def test_a_result_answers_the_call_with_its_id(server, path, kind):
    def history(api, ids):
        if api == CHAT:
            made = say("assistant", "", tool_calls=[call("f", {}, each) for each in "ab"])
            return {"messages": [made, *(say("tool", "ok", tool_call_id=each) for each in ids)]}
        if api == MESSAGES:
            made = [{"type": "tool_use", "id": each, "name": "f"} for each in "ab"]
            results = [{"type": kind, "tool_use_id": each, "content": "ok"} for each in ids]
            return {"messages": [say("assistant", made), say("user", results)]}
        made = [{"type": "function_call", "call_id": each, "name": "f"} for each in "ab"]
        return {"input": made + [{"type": kind, "call_id": each, "output": "ok"} for each in ids]}

    def sizes(api):
        return [size(server, api, **history(api, ids)) for ids in ("ba", "bx")]

    answered, unanswered = sizes(path)
    assert answered < unanswered
    assert [answered, unanswered] == sizes(CHAT)


@shows("budget_tokens")
def test_a_budget_ends_the_reasoning(server):
    thinking = {"type": "enabled", "budget_tokens": 5}
    reply = ask(server, MESSAGES, thinking=thinking, logit_bias={"a": 100}, max_tokens=30)
    assert [block["type"] for block in reply["content"]] == ["thinking", "text"]
    assert reply["content"][0]["thinking"] == "aaaaa"


@shows("display content:thinking/signature")
def test_reasoning_that_is_not_displayed_still_reaches_the_next_prompt(server):
    def reply(display):
        thinking = {"type": "adaptive", "display": display}
        return ask(server, MESSAGES, thinking=thinking, **THOUGHT)["content"]

    shown, omitted = reply("summarized"), reply("omitted")
    assert (shown[0]["thinking"], omitted[0]["thinking"]) == ("Hm ü.", "")
    body = USUAL[MESSAGES] | THOUGHT | {"thinking": {"type": "adaptive", "display": "omitted"}}
    assert "Hm" not in str(server.stream(MESSAGES, body))
    sizes = [
        size(server, MESSAGES, messages=[QUESTION, say("assistant", blocks), AGAIN])
        for blocks in (shown, omitted, omitted[1:])
    ]
    assert sizes[0] == sizes[1] > sizes[2]


@shows("reasoning/summary reasoning/generate_summary")
@pytest.mark.parametrize("name", ["summary", "generate_summary"])
def test_a_summary_of_the_reasoning(server, name):
    thought = ask(server, RESPONSES, reasoning={name: "auto"}, **THOUGHT)["output"][0]
    assert thought["summary"] == [{"type": "summary_text", "text": "Hm ü."}]


def turns(*thoughts):
    return [
        message
        for thought in thoughts
        for message in (QUESTION, say("assistant", "So.", reasoning_content=thought))
    ] + [AGAIN]


@shows("reasoning/context edits:clear_thinking_*(/keep(:*/value)?)?")
def test_earlier_reasoning_can_be_left_out(server):
    def blocks(thought):
        return [{"type": "thinking", "thinking": thought}, {"type": "text", "text": "So."}]

    history = [QUESTION, say("assistant", blocks("A")), QUESTION, say("assistant", blocks("BB"))]
    for keep, kept in [
        ("all", ["A", "BB"]),
        ({"type": "all"}, ["A", "BB"]),
        ({"type": "thinking_turns", "value": 2}, ["A", "BB"]),
        (None, ["", "BB"]),
    ]:
        edits = {"edits": [{"type": "clear_thinking_20251015", "keep": keep}]}
        edited = size(server, MESSAGES, messages=[*history, AGAIN], context_management=edits)
        assert edited == size(server, CHAT, messages=turns(*kept))

    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "A"}]}
    items = [QUESTION, thought, say("assistant", "So."), AGAIN]
    for context, kept in [("all_turns", "A"), ("current_turn", "")]:
        edited = size(server, RESPONSES, input=items, reasoning={"context": context})
        assert edited == size(server, CHAT, messages=turns(kept))


@shows("^context_management(/edits(:clear_tool_uses_*)?)? clear_tool_inputs exclude_tools")
@shows("edits:clear_tool_uses_*/(trigger|keep|clear_at_least)(:*/value)?")
@pytest.mark.parametrize(
    ("settings", "cleared", "emptied"),
    [
        ({"trigger": None}, "", ""),
        ({"trigger": {"type": "tool_uses", "value": 4}}, "", ""),
        ({"trigger": {"type": "tool_uses", "value": 3}}, "f", ""),
        ({"keep": {"type": "tool_uses", "value": 1}, "exclude_tools": ["f"]}, "gh", ""),
        ({"keep": {"type": "tool_uses", "value": 2}, "clear_tool_inputs": ["g"]}, "fg", "g"),
        ({"clear_tool_inputs": True}, "f", "f"),
        ({"clear_at_least": {"type": "input_tokens", "value": 500}}, "", ""),
    ],
)
def test_old_results_can_be_cleared(server, settings, cleared, emptied):
    history, plain = [QUESTION], [QUESTION]
    for length, name in enumerate("fghi"):
        use = {"type": "tool_use", "id": name, "name": name, "input": {"a": 1}}
        result = {"type": "tool_result", "tool_use_id": name, "content": "x" * (50 + 2**length)}
        history += [say("assistant", [use]), say("user", [result])]
        made = call(name, {} if name in emptied else use["input"], name)
        left = (
            "[This result was cleared to save context.]" if name in cleared else result["content"]
        )
        plain += [say("assistant", "", tool_calls=[made]), say("tool", left, tool_call_id=name)]
    edit = {"type": "clear_tool_uses_20250919", "trigger": {"type": "input_tokens", "value": 99}}
    edits = {"edits": [edit | settings]}
    edited = size(server, MESSAGES, messages=history, context_management=edits)
    assert edited == size(server, CHAT, messages=plain)


@shows("^truncation")
def test_truncation_drops_the_oldest_messages(server):
    rules, old, new = say("developer", "Rules."), say("user", "x" * CONTEXT), say("user", "y" * 99)
    body = {"input": [rules, old, say("assistant", "z" * CONTEXT), new], "max_output_tokens": 0}
    assert "too long" in server.refusal(RESPONSES, body)
    cut = server.request(RESPONSES, body | OFF | {"truncation": "auto"})
    assert prompt_tokens(cut) == size(server, CHAT, messages=[rules, new])
    assert "too long" in server.refusal(RESPONSES, {"input": [new, old], "truncation": "auto"})


def test_what_describes_a_reply_or_a_tool_reaches_the_prompt(server):
    form = {"type": "json_schema", "json_schema": {"schema": {}, "description": "A verdict."}}
    assert "A verdict." in prompt(server, [QUESTION], response_format=form)
    assert "concise" in prompt(server, [QUESTION], verbosity="low")
    assert prompt(server, [QUESTION], verbosity="medium") == prompt(server, [QUESTION])
    assert "Ann" in prompt(server, [say("user", "Go.", name="Ann")])


@pytest.fixture(scope="module")
def send(server):
    """A function that returns a request's status, and its error or its counts of tokens."""
    with closing(server.connect()) as connection:

        @cache
        def send_text(path, text):
            connection.request("POST", path, text.encode())
            response = connection.getresponse()
            reply = json.load(response)
            if response.status != 200:
                return response.status, reply["error"]["message"]
            usage = reply.get("usage", {})
            written = usage.get("completion_tokens", usage.get("output_tokens"))
            return 200, (prompt_tokens(reply), written)

        yield lambda path, body: send_text(path, json.dumps(body))


def survey_of(send, path):
    api = MESSAGES if path == COUNT else path
    usual = USUAL[api] | {"n_predict": 0, "think": True}

    def body_with(name, value):
        if name in ("messages", "input") and isinstance(value, list):
            value = [*value, QUESTION]
        tools = {"tools": [declared(api, "a")]} if name == "tool_choice" else {}
        return with_member(usual | tools, name, value)

    # Only the Responses API refuses these two fields, whose names mean something else in other
    # APIs.
    refused = REFUSED + (["^prompt", "^context_management"] if path == RESPONSES else [])
    return Survey(partial(send, path), body_with, refused, INERT, SHOWN, EXTRA_MEMBERS)


def test_every_field_of_the_official_clients(send):
    complaints, used = [], set()
    for path, request_type in REQUEST_TYPES:
        survey = survey_of(send, path)
        survey.run(request_type)
        complaints += [f"{path}: {complaint}" for complaint in survey.complaints]
        used |= survey.used_patterns
    assert not complaints, "\n".join(complaints)
    assert {*REFUSED, *INERT, *SHOWN} <= used


class NewBlock(TypedDict, total=False):
    type: Required[Literal["text"]]
    text: Required[str]
    emphasis: bool


class NewMessage(TypedDict):
    role: Required[Literal["user"]]
    content: Required[list[NewBlock]]


class NewRequest(TypedDict):
    messages: list[NewMessage]
    creativity: float


def test_the_survey_notices_fields_that_a_later_package_adds(send):
    survey = survey_of(send, COUNT)
    survey.run(NewRequest)
    assert "messages:user/content:text/emphasis has no effect" in survey.complaints
    assert "creativity has no effect" in survey.complaints
    assert "messages:user/content:text/text has no effect" not in survey.complaints
