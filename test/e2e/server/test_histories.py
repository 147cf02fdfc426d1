"""Tools of every kind, and whatever a client's history may hold.

Each request to the Messages or Responses API is compared with the plain chat that means the same.
"""

import json

import pytest

from models.chat_models import call, say
from support.field_server import (
    CONTEXT,
    LOADED,
    OFF,
    QUESTION,
    ask,
    calls_in,
    declared,
    field_server,
    prompt,
    size,
    tokens_in,
    written,
)
from support.serving import CHAT, MESSAGES, RESPONSES

NOTE = "[A part of the type '{}' is left out: this model can read only text.]"
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}
PDF = {"type": "document", "source": {"type": "base64", "data": "AA=="}}
AGAIN = say("user", "Again.")
REMINDER = "<system-reminder>Hurry.</system-reminder>"


@pytest.fixture(scope="module")
def server(workspace):
    with field_server(workspace) as server:
        yield server


def history_size(server, path, history, **fields):
    return size(server, path, **{"input" if path == RESPONSES else "messages": history}, **fields)


def round_of(name, arguments, result, **fields):
    """Returns a call and its result, as messages of a plain chat."""
    made = say("assistant", "", tool_calls=[call(name, arguments, "c")])
    return [made, say("tool", result, tool_call_id="c", **fields)]


def text(words):
    return {"type": "text", "text": words}


def used(name, kind="tool_use", **fields):
    return {"type": kind, "id": "c", "name": name, "input": {"q": "x"}, **fields}


def result(content, kind="tool_result", **fields):
    return {"type": kind, "tool_use_id": "c", "content": content, **fields}


def item(kind, **fields):
    return {"type": kind, **fields}


def returned(*blocks, **fields):
    return [say("assistant", [used("f")]), say("user", [result(list(blocks), **fields)])]


FOUND = {"type": "web_search_result", "url": "u", "title": "t"}
SOURCE = {"type": "search_result", "title": "T", "source": "S", "content": [text("Facts.")]}
PATCH = {"type": "delete_file", "path": "a"}


@pytest.mark.parametrize(
    ("path", "history", "plain"),
    [
        (
            MESSAGES,
            returned(text("See:"), IMAGE, PDF),
            round_of("f", {"q": "x"}, f"See:\n{NOTE.format('image')}\n{NOTE.format('document')}"),
        ),
        (
            MESSAGES,
            [say("assistant", [used("f")]), say("user", [result("ok"), PDF])],
            round_of("f", {"q": "x"}, f"ok\n\n{NOTE.format('document')}"),
        ),
        (
            MESSAGES,
            [say("assistant", [used("f")]), say("user", [result("ok"), text(REMINDER)])],
            round_of("f", {"q": "x"}, f"ok\n\n{REMINDER}"),
        ),
        (
            MESSAGES,
            [*returned(text("ok")), say("system", "Hurry.")],
            round_of("f", {"q": "x"}, "ok\n\nHurry."),
        ),
        (MESSAGES, returned(SOURCE), round_of("f", {"q": "x"}, "T\nS\nFacts.")),
        (
            MESSAGES,
            returned(text("No."), status="failed"),
            round_of("f", {"q": "x"}, "No.", is_error=True),
        ),
        (
            MESSAGES,
            [say("user", [IMAGE]), say("assistant", "A cat."), AGAIN],
            [say("user", NOTE.format("image")), say("assistant", "A cat."), AGAIN],
        ),
        (
            MESSAGES,
            [
                say(
                    "assistant",
                    [
                        used("web_search", "server_tool_use"),
                        result([FOUND | {"encrypted_content": "x" * 99}], "web_search_tool_result"),
                        text("Found."),
                    ],
                ),
                AGAIN,
            ],
            [
                *round_of("web_search", {"q": "x"}, json.dumps(FOUND, separators=",:")),
                say("assistant", "Found."),
                AGAIN,
            ],
        ),
        (
            RESPONSES,
            [
                item("function_call", call_id="c", name="f", arguments="{}"),
                item("function_call_output", call_id="c", output=[item("input_file", file_id="x")]),
            ],
            round_of("f", {}, NOTE.format("input_file")),
        ),
        (
            RESPONSES,
            [
                item("apply_patch_call", call_id="c", operation=PATCH),
                item("apply_patch_call_output", call_id="c", status="failed", output="No file."),
            ],
            round_of("apply_patch", PATCH, "No file.", is_error=True),
        ),
        (
            RESPONSES,
            [
                item("local_shell_call", call_id="c", action=item("exec", command=["ls"], env={})),
                item("local_shell_call_output", id="c", output="a b"),
            ],
            round_of("local_shell", {"command": ["ls"]}, "a b"),
        ),
        (
            RESPONSES,
            [item("mcp_call", id="c", server_label="s", name="f", arguments="{}", output="7")],
            round_of("s__f", {}, '{"output":"7"}'),
        ),
        (
            RESPONSES,
            [item("image_generation_call", id="c", result="A" * 9999)],
            round_of("image_generation", {}, f'{{"result":"{NOTE.format("image")}"}}'),
        ),
        (
            RESPONSES,
            [
                item(
                    "agent_message",
                    author="b",
                    content=[item("encrypted_content", encrypted_content="Done.")],
                )
            ],
            [say("user", 'agent_message: {"author":"b"}\nDone.')],
        ),
    ],
)
def test_a_history_is_the_plain_chat_that_it_means(server, path, history, plain):
    expected = history_size(server, CHAT, [QUESTION, *plain])
    assert history_size(server, path, [QUESTION, *history]) == expected


def test_older_and_sloppier_chats_are_served(server):
    function = {"name": "f", "arguments": "{}"}
    older = [say("assistant", None, function_call=function), say("function", "7", name="f")]
    without_ids = [say("assistant", None, tool_calls=[{"function": function}]), say("tool", 7)]
    rendered = prompt(server, [QUESTION, *older])
    assert rendered == prompt(server, [QUESTION, *without_ids])
    assert '{"name": "f", "arguments": {}}' in rendered
    assert "\n7<|im_end|>" in rendered

    custom = {"id": "c", "type": "custom", "custom": {"name": "f", "input": "a b"}}
    history = [say("assistant", None, tool_calls=[custom]), say("tool", "7", tool_call_id="c")]
    assert prompt(server, history) == prompt(server, round_of("f", {"input": "a b"}, "7"))


def test_results_without_ids_answer_the_open_calls_in_order(server):
    made = say("assistant", "", tool_calls=[call("f", {}, name) for name in "abc"])

    def rendered(*ids):
        results = [say("tool", f"R{n}", tool_call_id=each) for n, each in enumerate(ids)]
        return prompt(server, [QUESTION, made, *results])

    assert rendered("b", None, None) == rendered("b", "a", "c")


def test_a_compaction_block_replaces_what_came_before(server):
    summary = say("assistant", [{"type": "compaction", "content": "Short."}, text("Well.")])
    plain = [say("system", "Rules."), say("user", "Short."), say("assistant", "Well."), AGAIN]
    compacted = size(server, MESSAGES, system="Rules.", messages=[QUESTION, summary, AGAIN])
    assert compacted == history_size(server, CHAT, plain)


def test_a_summary_comes_back_through_its_item(server, gpt):
    history = [say("user", "x" * CONTEXT), say("assistant", "Hm."), item("compaction_trigger")]
    script = {"guided_choice": ["We met ü."], **OFF}
    [summary] = gpt.responses.create(model="any", input=history, extra_body=script).output
    assert summary.type == "compaction"
    plain = [say("user", "A summary of the conversation so far:\nWe met ü.")]
    sent_back = history_size(server, RESPONSES, [summary.model_dump(exclude_none=True)])
    assert sent_back == history_size(server, CHAT, plain)


def test_the_compact_route_gives_an_item_to_go_on_from(server, gpt):
    history = [QUESTION, say("assistant", "Hm.")]
    made = gpt.responses.compact(model="any", input=history, extra_body={"guided_choice": [" A."]})
    items = [each.model_dump(exclude_none=True) for each in made.output]
    plain = [say("user", "A summary of the conversation so far:\nA.")]
    assert history_size(server, RESPONSES, items) == history_size(server, CHAT, plain)
    request = {"input": history, "guided_choice": [" "]}
    assert "no summary" in server.refusal(f"{RESPONSES}/compact", request, 422)


def codex_round(identifier, output):
    return [
        item("function_call", call_id=identifier, name="f", arguments="{}"),
        item("function_call_output", call_id=identifier, output=output),
    ]


def test_a_summary_has_room_although_the_last_result_overflows(server):
    start = [say("user", "A task. " * 90), *codex_round("c", "Short.")]
    request = {"tools": [declared(RESPONSES, "f")], "guided_choice": ["A."], **OFF}
    earlier = ask(server, RESPONSES, input=start, **request)["usage"]["input_tokens"]
    history = [*start, *codex_round("d", "é" * CONTEXT), item("compaction_trigger")]
    usage = ask(server, RESPONSES, input=history, **request)["usage"]
    assert earlier - 16 <= usage["input_tokens_details"]["cached_tokens"]
    assert usage["input_tokens"] < 0.97 * CONTEXT


def test_only_codex_gets_a_summary_that_it_did_not_ask_for(server):
    fields = {"tools": [declared(RESPONSES, "f")], **OFF}
    rule, filler = say("developer", "A new rule."), codex_round("c", "x" * (CONTEXT - 450))
    history = [QUESTION, say("assistant", "Hm."), rule, say("user", "Next."), AGAIN, *filler]
    for text in ["First.", "Second."]:
        request = {"input": history, "guided_choice": [text], **fields}
        assert server.request(RESPONSES, request)["output"][0]["type"] == "message"
        request["max_output_tokens"] = 1
        reply = server.request(RESPONSES, request, headers={"x-codex-turn-metadata": "{}"})
        assert reply["end_turn"] is False
        history += reply["output"]
        plain = [
            QUESTION,
            rule,
            AGAIN,
            say("user", f"A summary of the conversation so far:\n{text}"),
        ]
        sizes = [history_size(server, RESPONSES, each, **fields) for each in (history, plain)]
        assert sizes[0] == sizes[1]
        history += filler


def test_input_tokens_are_those_of_the_prompt(server, gpt):
    fields = {"input": [QUESTION, *codex_round("c", "7")], "tools": [declared(RESPONSES, "f")]}
    counted = gpt.responses.input_tokens.count(**fields, extra_body=OFF)
    assert counted.input_tokens == size(server, RESPONSES, **fields)


def test_the_users_own_words_never_join_a_result(server):
    for words in ["Stop.", f"{REMINDER} Stop.", f"{REMINDER} Stop. {REMINDER}"]:
        rendered = prompt(server, [QUESTION, *round_of("f", {}, "ok"), say("user", words)])
        assert f"ok<|im_end|><|im_start|>user\n{words}" in rendered


@pytest.mark.parametrize(
    ("path", "part"),
    [(CHAT, item("image_url")), (MESSAGES, IMAGE), (RESPONSES, item("input_image"))],
)
def test_an_image_that_an_agents_user_pastes_becomes_a_note(server, path, part):
    tools = [declared(path, "f")]
    noted = history_size(server, path, [say("user", NOTE.format(part["type"]))], tools=tools)
    assert history_size(server, path, [say("user", [part])], tools=tools) == noted


def test_a_loaded_tool_is_described_once_whatever_becomes_of_its_message(server):
    tools = [declared(MESSAGES, "f"), declared(MESSAGES, "g", defer_loading=True)]
    found, missed = returned(item("tool_reference", tool_name="g")), returned(text("g"))

    def growth(*later, **fields):
        sizes = [
            history_size(server, MESSAGES, [QUESTION, *each, *later], tools=tools, **fields)
            for each in (found, missed)
        ]
        return sizes[0] - sizes[1]

    described = tokens_in(server, f"\n{LOADED.format('g')}")
    assert growth() == described
    assert growth(*found) == 0
    edit = item("clear_tool_uses_20250919", trigger=item("tool_uses", value=0))
    edit["keep"] = item("tool_uses", value=0)
    assert growth(context_management={"edits": [edit]}) == described
    assert 0 < growth(say("assistant", [item("compaction", content="Short.")]), AGAIN) < described


WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}


@pytest.mark.parametrize(
    ("path", "hosted", "choice"),
    [
        (MESSAGES, WEB_SEARCH, {"type": "tool", "name": "web_search"}),
        (RESPONSES, item("web_search"), item("web_search")),
        (RESPONSES, item("web_search"), item("allowed_tools", tools=[item("web_search")])),
    ],
)
def test_the_model_never_stands_in_for_a_providers_search(server, path, hosted, choice):
    def refusal(**fields):
        return server.refusal(path, {"messages": [QUESTION], "input": "Go.", **fields})

    own = [declared(path, "f")]
    assert "web_search" in refusal(tools=[hosted])
    assert "web_search" in refusal(tools=[hosted, *own], tool_choice=choice)
    assert "web_search" in refusal(tools=[hosted, declared(path, "f", defer_loading=True)])
    assert "file_search" in refusal(tools=[item("file_search"), *own])
    assert size(server, path, tools=[hosted, *own]) == size(server, path, tools=own)
    assert size(server, path, tools=[hosted], tool_choice="none") == size(server, path)


@pytest.mark.parametrize(
    ("kind", "name", "arguments"),
    [
        ("bash_20250124", "bash", {"command": "17"}),
        ("text_editor_20250124", "str_replace_editor", {"command": "undo_edit", "path": "a"}),
        ("text_editor_20250728", "str_replace_based_edit_tool", {"command": "view", "path": "a"}),
        ("memory_20250818", "memory", {"command": "rename", "old_path": "a", "new_path": "b"}),
    ],
)
def test_anthropics_own_tools_can_be_called(server, kind, name, arguments):
    tools = [{"type": kind, "name": name, "strict": True}]
    reply = ask(server, MESSAGES, tools=tools, **written((name, arguments)))
    assert calls_in(reply) == [(name, arguments)]


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        (item("shell"), {"commands": ["ls"]}, {"action": {"commands": ["ls"]}}),
        (
            item("local_shell"),
            {"command": ["ls"]},
            {"action": item("exec", command=["ls"], env={})},
        ),
        (item("apply_patch"), PATCH, {"operation": PATCH}),
        (
            item("tool_search", execution="client"),
            {"query": "x"},
            {"arguments": {"query": "x"}, "execution": "client"},
        ),
    ],
)
def test_openais_own_tools_have_their_items(server, gpt, tool, arguments, expected):
    name = tool["type"]
    request = {"model": "any", "input": "Go.", "tools": [tool]}
    with gpt.responses.stream(**request, extra_body=written((name, arguments))) as stream:
        [made] = stream.get_final_response().output
    made = made.model_dump(exclude_none=True)
    assert made | expected | {"type": f"{name}_call"} == made
    sent_back = history_size(server, RESPONSES, [QUESTION, made | {"call_id": "c"}, AGAIN])
    plain = [QUESTION, round_of(name, arguments, "")[0], AGAIN]
    assert sent_back == history_size(server, CHAT, plain)


def test_a_choice_of_tools_in_namespaces(server):
    closed = {"type": "object", "additionalProperties": False}
    tools = [
        item("namespace", name=space, tools=[declared(RESPONSES, name, closed)])
        for space, name in ["af", "bg", "ch"]
    ]
    allowed = item("allowed_tools", mode="required", tools=[item("namespace", name="b")])
    for choice in (allowed, item("function", name="g"), item("function", name="g", namespace="b")):
        made = ask(server, RESPONSES, tools=tools, tool_choice=choice, max_tokens=200)["output"][0]
        assert (made["namespace"], made["name"]) == ("b", "g")
    allowed["tools"].append(item("mcp"))
    assert "'mcp'" in server.refusal(
        RESPONSES, {"input": "", "tools": tools, "tool_choice": allowed}
    )


def test_a_custom_tool_takes_text_that_matches_its_regex(gpt):
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": "ab|cd"}}
    reply = gpt.chat.completions.create(
        model="any",
        messages=[QUESTION],
        tools=[{"type": "custom", "custom": {"name": "f", "format": grammar}}],
        tool_choice={"type": "custom", "custom": {"name": "f"}},
        seed=1,
    )
    [made] = reply.choices[0].message.tool_calls
    assert (made.type, made.custom.name) == ("custom", "f")
    assert made.custom.input in ("ab", "cd")


@pytest.mark.parametrize("path", [CHAT, MESSAGES, RESPONSES])
def test_a_calls_numbers_keep_their_digits(server, path):
    digits = "123456789012345678901234567890.10"
    script = written(("f", f'{{"n": {digits}}}'))
    body = {"messages": [QUESTION], "input": "Go.", "tools": [declared(path, "f")], **script}
    for streams in (False, True):
        connection = server.send(path, body | {"stream": streams})
        assert digits in connection.getresponse().read().decode()
        connection.close()


def test_the_usual_requests_of_agents_are_served(server):
    function = declared(RESPONSES, "f", strict=False)
    codex = {
        "tool_choice": "auto",
        "parallel_tool_calls": False,
        "reasoning": {"effort": "low", "context": "all_turns", "summary": "auto"},
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": "k",
        "text": {"verbosity": "low"},
        "client_metadata": {"a": "b"},
    }
    space = item("namespace", name="functions", description="", tools=[function])
    for tools, items in [
        ([function, item("web_search", external_web_access=False)], [QUESTION]),
        (None, [item("additional_tools", role="developer", tools=[space]), QUESTION]),
    ]:
        reply = ask(server, RESPONSES, tools=tools, input=items, **codex, **written(("f", {})))
        assert calls_in(reply) == [("f", {})]
    assert reply["output"][0]["namespace"] == "functions"

    reminder = text("Later.") | {"cache_control": {"type": "ephemeral"}}
    claude_code = {
        "messages": [QUESTION, say("system", [reminder], output_config={"effort": "medium"})],
        "tools": [declared(MESSAGES, "f"), declared(MESSAGES, "g", defer_loading=True)],
        "metadata": {"user_id": "u"},
        "max_tokens": 128000,
        "thinking": {"type": "adaptive", "display": "omitted"},
        "context_management": {"edits": [item("clear_thinking_20251015", keep="all")]},
        "output_config": {"effort": "medium"},
    }
    assert calls_in(ask(server, MESSAGES, **claude_code, **written(("f", {})))) == [("f", {})]
