"""Neither slow clients nor large requests keep the server from answering other clients."""

import base64
import random
import resource
import socket
from contextlib import ExitStack, closing, contextmanager, suppress

import pytest

from models.agent_models import agent_artifact
from models.chat_models import CONTEXT, chat_artifact, say
from support.serving import CHAT, COMPLETIONS, ENDLESS, MESSAGES, RESPONSES, Server, wait_for
from support.worst_requests import flood, resident_mebibytes, worst_requests

BUDGET = 32  # MiB, for --request-memory


@pytest.fixture(scope="module")
def artifact(workspace):
    return chat_artifact(workspace, "small")


@pytest.fixture(scope="module")
def server(artifact):
    """A server that may have only 64 files open, and so takes 32 connections."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, limits[1]))
        try:
            server = stack.enter_context(Server("-m", artifact, "--request-memory", BUDGET))
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        yield server


@contextmanager
def stalled_clients(server, count, data):
    """Connects clients that send as much of the data as fits at once, and read nothing."""
    with ExitStack() as stack:
        for _ in range(count):
            client = stack.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.connect(("127.0.0.1", server.port))
            with suppress(BlockingIOError):
                client.send(data, socket.MSG_DONTWAIT)
        yield


def head(length):
    return f"POST /tokenize HTTP/1.1\r\nContent-Length: {length}\r\n\r\n".encode()


STALLS = {
    "idle": b"",
    "in the headers": b"GET /health HTTP/1.1\r\nAccept:",
    "after a request": b"GET /health HTTP/1.1\r\n\r\n",
    "before a body": head(1 << 20),
    "in a large body": head(6 << 20) + b" " * 200_000,
    "without reading": b"GET /chat.js HTTP/1.1\r\n\r\n" * 3000,
}


@pytest.mark.parametrize("stall", STALLS)
def test_stalled_clients_make_room(server, stall):
    with stalled_clients(server, 100, STALLS[stall]):
        assert server.request("/health") == {"status": "ok"}
        assert server.complete("a")["usage"]["completion_tokens"] == 8
        # This request needs memory that the stalled bodies may hold.
        body = {"content": "a", "unused": "x" * (2 << 20)}
        assert len(server.request("/tokenize", body)["tokens"]) == 1


def test_a_server_that_runs_256_requests_has_a_connection_left(workspace):
    artifact = agent_artifact(workspace, "qwen35", context=16384, sequences=256)
    with Server("-m", artifact) as server, ExitStack() as stack:
        for count in range(1, 257):
            stack.enter_context(closing(server.send(COMPLETIONS, ENDLESS | {"stream": False})))
            if count % 32 == 0:  # More at once could overflow the queue.
                wait_for(lambda count=count: server.metric("requests_running") == count)
        assert server.request("/health") == {"status": "ok"}


def test_a_request_over_the_limit_for_one_is_told_the_remedy(server):
    message = server.refusal("/detokenize", {"tokens": [5] * 500_000}, 413)
    assert "limit of 24.00 MiB" in message
    assert "--request-memory" in message
    assert "500000 arrays" in server.refusal(CHAT, b"[" + b"[]," * 500_000 + b"0]")


@pytest.mark.parametrize("path", [CHAT, COMPLETIONS])
def test_a_prompt_far_over_the_context_gets_the_error_that_agents_know(server, path):
    # The model has a token for each byte, so tokenizing all this text would exceed the request's
    # memory. The error must still be the one about the context.
    text = "x" * 1_000_000
    body = {"messages": [say("user", text)]} if path == CHAT else {"prompt": text}
    error = server.request(path, body, 400)["error"]
    assert error["code"] == "context_length_exceeded"
    count, rest = error["message"].removeprefix("prompt is too long: ").split(" ", 1)
    assert int(count) == pytest.approx(len(text), rel=0.01)
    assert rest.startswith(f"tokens > {CONTEXT - 1} maximum")


@pytest.mark.measures_memory
def test_the_worst_requests_at_once_stay_within_the_budget(artifact):
    requests = [request for _, request in worst_requests(1 << 20)]
    with Server("-m", artifact, "--request-memory", 2 * BUDGET, "--cache-ram", 0) as server:
        server.complete("a")
        idle = resident_mebibytes(server)
        statuses, _ = flood(server, (requests * 3)[:64])
        assert {200, 400} <= set(statuses) <= {200, 400, 413}
        # Beside the budget, each of the 64 connections may use 0.75 MiB, which makes 48 MiB.
        assert resident_mebibytes(server, "VmHWM") - idle < 2 * BUDGET + 48
        wait_for(lambda: resident_mebibytes(server) - idle < 24)


def test_a_template_that_expands_is_bounded_too(artifact, tmp_path):
    (tmp_path / "wide.jinja").write_text("{{ (messages[0].content * 9999) | list | length }}")
    flags = ("--request-memory", BUDGET, "--chat-template-file", tmp_path / "wide.jinja")
    with Server("-m", artifact, *flags) as server:
        assert (
            server.request("/apply-template", {"messages": [say("user", "a")]})["prompt"] == "9999"
        )
        server.refusal("/apply-template", {"messages": [say("user", "a" * 99)]}, 413)


def test_a_long_conversation_of_an_agent_fits_the_default(artifact):
    properties = {f"p{i}": {"type": "string", "description": "Words. " * 9} for i in range(9)}
    tools = [{"name": f"t{i}", "input_schema": {"properties": properties}} for i in range(100)]
    results = ["A line of a file.\n" * 20] * 2000
    results.append(base64.b64encode(random.Random(1).randbytes(3 << 20)).decode())
    messages = [say("user", "Go.")]
    for index, result in enumerate(results):
        call = {"type": "tool_use", "id": f"c{index}", "name": "t1", "input": {"p1": "a"}}
        answer = {"type": "tool_result", "tool_use_id": f"c{index}", "content": result}
        messages += [say("assistant", [call]), say("user", [answer])]
    with Server("-m", artifact) as server:
        reply = server.request(f"{MESSAGES}/count_tokens", {"messages": messages, "tools": tools})
    assert reply["input_tokens"] > 4_000_000


def test_a_chunked_body_is_charged_for_its_own_size(server):
    chunks = [b'{"content": "ab", "unused": "', *[b"x" * 50_000] * 20, b'"}']
    assert len(server.request("/tokenize", iter(chunks))["tokens"]) == 2


def test_a_stream_that_outgrows_its_memory_ends_with_the_error(server):
    request = {"input": "Go", "top_logprobs": 20, "include": ["message.output_text.logprobs"]}
    last = server.stream(RESPONSES, request | {"max_output_tokens": 2000, "ignore_eos": True})[-1]
    assert last["type"] == "response.failed"
    assert "--request-memory" in last["response"]["error"]["message"]
