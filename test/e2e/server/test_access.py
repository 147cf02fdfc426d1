"""API keys, requests from other sites' pages, and requests that are malformed or too large."""

import socket
from contextlib import closing

import pytest

from models.chat_models import TOOLS, chat_artifact, say, with_part
from support.harness import refusal
from support.serving import CHAT, COMPLETIONS, MESSAGES, RESPONSES, Server, cached_tokens

QUESTION = {"messages": [say("user", "Hi")], "max_tokens": 2}


@pytest.fixture(scope="module")
def artifact(workspace):
    return chat_artifact(workspace, "small")


@pytest.fixture(scope="module")
def server(artifact):
    with Server("-m", artifact) as server:
        yield server


def test_keys(artifact, tmp_path):
    (tmp_path / "keys").write_bytes(b"\xef\xbb\xbfsecond\r\n\r\n third \r\n")
    with Server(
        "-m", artifact, "--api-key", "first", "--api-key-file", tmp_path / "keys"
    ) as server:
        for key in ["first", "second", "third"]:
            server.request(CHAT, QUESTION, headers={"Authorization": f"Bearer {key}"})
            server.request(MESSAGES, QUESTION, headers={"x-api-key": key})
        for key in ["", "firs", "firstfirst", "First"]:
            assert "API key" in server.refusal(CHAT, QUESTION, 401, headers={"x-api-key": key})
        assert server.request(MESSAGES, QUESTION, 401)["error"]["type"] == "authentication_error"
        for path in ["/metrics", "/v1/models"]:
            server.refusal(path, status=401)
        assert server.request("/health") == {"status": "ok"}
        assert "first" not in server.log


def accepted(server, keys):
    """Returns the keys that the server accepts."""

    def status(key):
        with closing(server.send("/v1/models", headers={"Authorization": f"Bearer {key}"})) as link:
            return link.getresponse().status

    return [key for key in keys if status(key) == 200]


def test_keys_from_all_sources_count_and_comments_do_not(artifact, tmp_path, monkeypatch):
    mark = "\ufeff"
    lines = [f"{mark}# staff", "live", "#revoked", "#", "  # indented", f"{mark}#joined", "a b#c"]
    (tmp_path / "one").write_bytes("\r\n".join(lines).encode())
    (tmp_path / "two").write_text("other\n")
    monkeypatch.setenv("LLAMA_ARG_API_KEY_FILE", str(tmp_path / "one"))
    monkeypatch.setenv("LLAMA_API_KEY", 'x,"y,z",,w\r')
    monkeypatch.setenv("DS4_API_KEY", "ours")
    right = ["live", "a b#c", "other", "x", "y,z", "w", "ours"]
    wrong = ["", "# staff", "staff", "#revoked", "revoked", "#", "# indented", "b#c", '"y', "z"]
    with Server("-m", artifact, "--api-key-file", tmp_path / "two") as server:
        assert accepted(server, right + wrong) == right
        server.refusal("/v1/models", status=401, headers={"x-api-key": f"{mark}#joined".encode()})
        server.request("/v1/models", headers={"x-api-key": "x", "Host": "proxy.example"})


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("LLAMA_API_KEY", " , ", "holds no API key"),
        ("LLAMA_ARG_API_KEY_FILE", "comments", "holds no API key"),
        ("LLAMA_ARG_API_KEY_FILE", "absent", "'absent'"),
    ],
)
def test_a_source_without_a_key_starts_no_open_server(
    artifact, tmp_path, monkeypatch, variable, value, cause
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "comments").write_text("# all\n#revoked\n")
    monkeypatch.setenv(variable, value)
    assert cause in refusal("ds4-server", "-m", artifact, "--port", 0)


def test_a_key_keeps_its_cache_when_the_list_of_keys_changes(artifact, tmp_path):
    def cached(server, **headers):
        body = {"prompt": [5, 6, 7] * 200, "max_tokens": 1}
        return cached_tokens(server.request(COMPLETIONS, body, headers=headers))

    flags = ("-m", artifact, "--kv-disk-dir", tmp_path, "--api-key")
    with Server(*flags, "m,n") as server:
        assert cached(server, Authorization="Bearer m") == 0
        assert cached(server, **{"x-api-key": "m"}) > 0
    with Server(*flags, "a,n,m") as server:
        assert cached(server, Authorization="Bearer a") == 0
        assert cached(server, Authorization="Bearer n") == 0
        assert cached(server, Authorization="Bearer m") > 0


def test_without_a_key_the_loopback_answers_only_to_its_own_names(server, artifact):
    for host in ["localhost", "LOCALHOST.:80", "127.0.0.1:1", "[::1]:8000", "chat.localhost"]:
        server.request("/v1/models", headers={"Host": host})
    for host in ["a.example", "localhost.a.example", "127.0.0.1.example", "[::1].example", ":80"]:
        for path in ["/", "/health", "/metrics"]:
            assert "--allow-host" in server.refusal(path, status=403, headers={"Host": host})
    with Server("-m", artifact, "--allow-host", "A.example,b.example:8443") as proxied:
        for host in ["a.example:443", "b.example"]:
            proxied.request(CHAT, QUESTION, headers={"Host": host, "Origin": f"https://{host}"})
        proxied.refusal("/v1/models", status=403, headers={"Host": "c.a.example"})


def allowed_origin(server, origin, status):
    with closing(server.send(CHAT, headers={"Origin": origin}, method="OPTIONS")) as connection:
        response = connection.getresponse()
        assert response.status == status
        return response.getheader("Access-Control-Allow-Origin")


def test_other_sites_are_refused_unless_they_are_named(server, artifact):
    site = "https://chat.example"
    assert allowed_origin(server, site, 403) is None
    assert f"--cors-origin {site}" in server.refusal(CHAT, QUESTION, 403, headers={"Origin": site})
    server.request(CHAT, QUESTION, headers={"Origin": server.url})
    for name in ["chat.example", "127.chat.example"]:
        server.refusal(CHAT, QUESTION, 403, headers={"Origin": f"http://{name}", "Host": name})
    with Server("-m", artifact, "--cors-origin", site) as open_server:
        assert allowed_origin(open_server, site, 204) == site
        assert allowed_origin(open_server, "https://other.example", 403) is None
        open_server.request(CHAT, QUESTION, headers={"Origin": site})


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        (CHAT, b'{"messages": [', "the JSON is malformed"),
        (CHAT, b'{"messages": "\xff"}', "the JSON is malformed"),
        (CHAT, b"[]", "must be a JSON object"),
        (CHAT, b"[" * 100_000, "limit of 64 levels"),
        (CHAT, {}, "no messages"),
        (CHAT, {"messages": "Hi"}, "'messages' must be of the type array"),
        (CHAT, {"messages": [7]}, "has the role ''"),
        (CHAT, {"messages": [say("user", 7)]}, "content must be a string"),
        (CHAT, with_part({"type": "image_url", "image_url": {"url": "data:,"}}), "text only"),
        (MESSAGES, with_part({"type": "image", "source": {}}), "text only"),
        (RESPONSES, {"input": with_part({"type": "input_image"})["messages"]}, "text only"),
        (RESPONSES, {"input": "Hi", "previous_response_id": "resp_1"}, "whole conversation"),
        (CHAT, QUESTION | {"temperature": -1}, "'temperature' must be a number from 0"),
        (CHAT, QUESTION | {"top_p": "high"}, "'top_p' must be a number"),
        (CHAT, QUESTION | {"max_tokens": 1.5}, "'max_tokens' must be an integer"),
        (CHAT, QUESTION | {"n": 0}, "'n' must be an integer of at least 1"),
        (CHAT, QUESTION | {"stop": ["x"] * 65}, "limit of 64 strings"),
        (CHAT, QUESTION | {"logprobs": True, "top_logprobs": 513}, "too many"),
        (CHAT, QUESTION | {"tool_choice": "required"}, "has no tools"),
        (CHAT, QUESTION | {"tools": TOOLS, "tool_choice": {"name": "x"}}, "not among the tools"),
        (CHAT, QUESTION | {"tools": [{"function": {"parameters": {}}}]}, "has no 'name'"),
        (COMPLETIONS, {"prompt": [5, 300]}, "token ids are from 0 to 299"),
        (COMPLETIONS, {"prompt": ["a", None]}, "must be text or a list of token ids"),
        (COMPLETIONS, {"prompt": ""}, "the prompt is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_request_is_told_why(server, path, body, cause):
    reply = server.request(path, body, 400)
    assert cause in reply["error"]["message"]
    assert reply["error"]["type"] == "invalid_request_error"
    assert reply.get("type") == ("error" if path == MESSAGES else None)


def mutations(value):
    """Yields copies of the value in which one part, at any depth, has another type."""
    yield from [None, True, -1, "", [], {}, [None], [[]]]
    if not isinstance(value, dict | list):
        return
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    for key, part in parts:
        for changed in mutations(part):
            copy = value.copy()
            copy[key] = changed
            yield copy


SCHEMA = {"type": "object", "properties": {"a": {"type": "array", "items": {"enum": [1]}}}}
FULL_REQUESTS = {
    CHAT: {
        "messages": [
            say("user", [{"type": "text", "text": "a"}]),
            say("assistant", "", tool_calls=[{"function": {"name": "f", "arguments": "{}"}}]),
            say("tool", "b", tool_call_id="c"),
        ],
        "tools": [{"function": {"name": "f", "parameters": SCHEMA}}],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "stream_options": {"include_usage": True},
        "stop": ["a"],
    },
    MESSAGES: {
        "system": [{"type": "text", "text": "a"}],
        "messages": [
            say("assistant", [{"type": "tool_use", "id": "c", "name": "f", "input": {}}]),
            say("user", [{"type": "tool_result", "tool_use_id": "c", "content": "b"}]),
        ],
        "tools": [{"name": "f", "input_schema": {}}],
        "thinking": {"type": "enabled"},
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
    },
    RESPONSES: {
        "input": [
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "a"}]},
            {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c", "output": "b"},
        ],
        "tools": [{"type": "namespace", "name": "n", "tools": [{"type": "custom", "name": "f"}]}],
        "reasoning": {"effort": "low"},
    },
}


@pytest.mark.parametrize("path", FULL_REQUESTS)
def test_no_member_of_the_wrong_type_is_an_error_of_the_server(server, path):
    statuses = set()
    for body in mutations(FULL_REQUESTS[path]):
        if isinstance(body, dict):
            with closing(server.send(path, body | {"max_tokens": 1})) as connection:
                statuses.add(status := connection.getresponse().status)
            assert status != 500, body
    assert statuses == {200, 400}


def test_half_a_surrogate_pair_is_replaced(server):
    prompt = server.request("/apply-template", {"messages": [say("user", "cut \ud83c")]})["prompt"]
    assert "cut \ufffd" in prompt


def test_wrong_paths_and_methods(server):
    assert "/v1/chat/completions" in server.refusal("/v1/embeddings", {}, 404)
    assert "takes POST" in server.refusal(CHAT, status=405)
    upgrade = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Key": "A" * 22 + "==",
    }
    assert "no WebSockets" in server.refusal(RESPONSES, status=426, headers=upgrade)
    for path in ["/chat/completions", "/v1/v1/messages?beta=true"]:
        server.request(path, QUESTION)


def raw_exchange(server, data):
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(data)
        return client.makefile("rb").read().decode()


def test_a_large_body_is_refused_before_it_is_sent(server):
    head = f"POST {MESSAGES} HTTP/1.1\r\nContent-Length: {33 << 20}\r\n\r\n"
    response = raw_exchange(server, head.encode())
    assert response.startswith("HTTP/1.1 413")
    assert "limit of 32 MiB" in response
    assert "limit of 32 MiB" in server.refusal(CHAT, iter([b" " * (1 << 20)] * 33), 413)


def test_what_is_not_http(server):
    assert raw_exchange(server, b"hello there\r\n\r\n").startswith("HTTP/1.1 400")
    long = b"GET / HTTP/1.1\r\nCookie: " + b"x" * 70_000 + b"\r\n\r\n"
    many = b"GET / HTTP/1.1\r\n" + b"a:\r\n" * 300 + b"\r\n"
    for head in [long, many]:
        assert raw_exchange(server, head).startswith("HTTP/1.1 431")


def test_one_connection_carries_many_requests(server):
    with closing(server.connect()) as connection:
        for stream in ["true", "false", "true"]:
            body = f'{{"prompt": "a", "max_tokens": 2, "stream": {stream}}}'
            connection.request("POST", COMPLETIONS, body)
            response = connection.getresponse()
            assert b'"usage"' in response.read()
            assert not response.will_close


def test_a_template_that_never_ends_is_refused(artifact, tmp_path):
    loops = "{% for i in range(100000) %}" * 3 + "{% endfor %}" * 3
    (tmp_path / "slow.jinja").write_text(loops)
    with Server("-m", artifact, "--chat-template-file", tmp_path / "slow.jinja") as server:
        assert "steps" in server.refusal(CHAT, QUESTION)


def test_a_key_that_powershell_appended_in_utf16_is_not_ignored(tmp_path):
    (tmp_path / "keys").write_bytes(b"first\n" + "second\r\n".encode("utf-16-le"))
    assert "UTF-8" in refusal("ds4-server", "--api-key-file", tmp_path / "keys", "--port", 0)
