"""One server has several models: choosing one, switching, sleeping, and a model's failure."""

import json
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from models.chat_models import chat_artifact, random_prompt, say
from support.conversations import ALL_LOGPROBS, assert_matches_a_cold_run
from support.gateways import Gateway, link_models, write_preset
from support.harness import choose, refusal
from support.serving import (
    CHAT,
    COMPLETIONS,
    ENDLESS,
    ENDLESS_CONTEXT,
    MESSAGES,
    RESPONSES,
    Server,
    cached_tokens,
    events_of,
    fed_tokens,
    message_of,
    text_of,
    wait_for,
)

HELLO = [say("user", "Hello")]
SHORT = {"prompt": "Once", "max_tokens": 1}


@pytest.fixture(scope="module")
def artifacts(workspace):
    return {"small": chat_artifact(workspace, "small"), "qwen": chat_artifact(workspace, "qwen35")}


@pytest.fixture(scope="module")
def server(artifacts, tmp_path_factory):
    root = tmp_path_factory.mktemp("several")
    preset = write_preset(root, "[qwen]\nalias = org/q:Q4, fast-*\n")
    folder = link_models(root / "models", **artifacts)
    with Gateway("--models-dir", folder, "--models-preset", preset) as server:
        yield server


@pytest.fixture
def twins(workspace, tmp_path):
    """Gives the flags for models called a, b and c, whose replies can outlast a test."""
    artifact = chat_artifact(workspace, "small", context=ENDLESS_CONTEXT)
    return "--models-dir", link_models(tmp_path / "models", a=artifact, b=artifact, c=artifact)


def start_endless(server, model):
    """Returns the connection and the response of a reply that has begun."""
    connection = server.send(COMPLETIONS, ENDLESS | {"model": model})
    response = connection.getresponse()
    read_token(response)
    return connection, response


def read_token(response):
    while not (line := response.readline()).startswith(b"data: "):
        assert line
    assert "choices" in json.loads(line[6:])


def test_each_model_answers_as_it_does_alone(server, artifacts):
    texts = {}
    for name, artifact in artifacts.items():
        with Server("-m", artifact) as alone:
            texts[name] = text_of(alone.complete("Once upon"))
    assert texts["small"] != texts["qwen"]
    assert {name: text_of(server.complete("Once upon", model=name)) for name in texts} == texts


def test_the_official_clients_choose_in_every_api(server, gpt, claude):
    for name in ("small", "qwen"):
        before = server.request(f"/metrics?model={name}")
        chunks = gpt.chat.completions.create(model=name, messages=HELLO, max_tokens=3, stream=True)
        assert {chunk.model for chunk in chunks} == {name}
        assert gpt.responses.create(model=name, input="Hi", max_output_tokens=3).model == name
        claude.messages.create(model=name, messages=HELLO, max_tokens=3)
        pattern = r"^ds4_requests_completed_total (\d+)"
        pages = (before, server.request(f"/metrics?model={name}"))
        earlier, later = (sum(map(int, re.findall(pattern, page, re.M))) for page in pages)
        assert later == earlier + 3
    assert [model.id for model in gpt.models.list()] == ["qwen", "small"]
    assert [model.id for model in claude.models.list()] == ["qwen", "small"]
    assert gpt.models.retrieve("org/q:Q4").id == "qwen"
    assert [m["slug"] for m in server.request("/codex/models")["models"]] == ["qwen", "small"]
    metrics = server.request("/metrics")
    assert metrics.count("# TYPE ds4_healthy ") == 1
    assert 'ds4_healthy{model="qwen"} 1\nds4_healthy{model="small"} 1\n' in metrics


def test_names(server):
    def chosen(body, path=COMPLETIONS, agent="one"):
        return server.request(path, body, headers={"User-Agent": agent})["model"]

    for name in ("org/q:Q4", "QWEN", "fast-2"):
        assert chosen(SHORT | {"model": name}) == "qwen"
    assert chosen(SHORT, f"{COMPLETIONS}?x=1&model=org%2Fq%3AQ4") == "qwen"
    # Only the member at the top counts, whatever stands before it.
    tricky = {"user": '\\"model":"qwen\ud800', "metadata": {"model": "qwen"}, "model": "small"}
    assert chosen(SHORT | tricky) == "small"
    assert "use one of qwen, small" in server.refusal(COMPLETIONS, SHORT | {"model": "smal"})
    server.refusal("/models/smal", status=404)
    server.refusal("/v1/nothing", {"model": "small"}, 404)

    # An agent's side task goes to the model of that agent, and not to another client's.
    assert chosen(SHORT | {"model": "qwen"}, agent="two") == "qwen"
    for name in ("claude-haiku-4-5", "gpt-5-codex", ""):
        assert chosen(SHORT | {"model": name}, agent="one") == "small"
        assert chosen(SHORT | {"model": name}, agent="two") == "qwen"


def test_large_bodies_and_responses_pass_whole(server):
    text = "Some words, é. " * 3000
    tokens = server.request("/tokenize", {"content": text, "model": "small"})["tokens"]
    assert server.request("/detokenize", {"tokens": tokens, "model": "small"})["content"] == text
    assert "too long" in server.refusal(COMPLETIONS, {"prompt": text, "model": "small"})
    assert "malformed" in server.refusal(COMPLETIONS, b'{"model": "small", ')


def test_a_models_process_listens_nowhere(server):
    server.complete("a", model="small")
    links = []
    for process in {server.process.pid, *server.children()}:
        for path in Path(f"/proc/{process}/fd").iterdir():
            with suppress(OSError):
                links.append(os.readlink(path))
    ours = {link[8:-1] for link in links if link.startswith("socket:[")}

    def rows(table):
        return [line.split() for line in Path("/proc/net", table).read_text().splitlines()[1:]]

    listeners = [row[1] for row in rows("tcp") if row[3] == "0A" and row[9] in ours]
    assert listeners == [f"0100007F:{server.port:04X}"]
    local = [row for row in rows("unix") if row[6] in ours]
    # A socket that has an address has an eighth column.
    assert {len(row) for row in local} == {7}


def test_loading_and_unloading_by_hand(twins):
    with Gateway(*twins, "--models-max", 2, "--no-models-autoload") as server:
        assert "set 'model' to one of a, b, c" in server.refusal(COMPLETIONS, SHORT)
        assert "is not loaded" in server.refusal(COMPLETIONS, SHORT | {"model": "a"})
        assert server.models()["a"]["context_length"] == ENDLESS_CONTEXT
        assert server.request("/props")["role"] == "router"
        assert server.children() == set()
        for name in "ab":
            assert server.request("/models/load", {"model": name}) == {"success": True}
            server.wait_for_state(name, "loaded")
        server.complete("a", model="a")
        server.request(f"{COMPLETIONS}?autoload=true", SHORT | {"model": "c"})
        assert server.loaded() == {"a", "c"}
        server.request("/models/unload", {"model": "a"})
        server.wait_for_state("a", "unloaded")
        assert len(server.children()) == 1
        server.refusal("/models/load", {"model": "d"}, 404)


def test_a_switch_waits_for_the_reply_and_nobody_jumps_the_line(twins):
    with Gateway(*twins, "--models-max", 1) as server, ThreadPoolExecutor() as pool:
        connection, response = start_endless(server, "a")
        with closing(connection):
            waiting = [pool.submit(server.complete, "x", model="b")]
            wait_for(lambda: "unloading a to make room for b, once" in server.log)
            # The model has free sequences, but a new request must not keep it loaded.
            waiting.append(pool.submit(server.complete, "x", model="a"))
            for _ in range(50):
                read_token(response)
            assert server.states() == {"a": "loaded", "b": "loading", "c": "unloaded"}
            assert not any(future.done() for future in waiting)
        assert [future.result()["model"] for future in waiting] == ["b", "a"]
        assert re.findall(r"\[(\w)\] loaded:", server.log) == ["a", "b", "a"]


def test_a_model_stays_if_the_request_for_another_leaves(twins):
    with Gateway(*twins, "--models-max", 1) as server:
        connection, _ = start_endless(server, "a")
        with closing(connection):
            with closing(server.send(COMPLETIONS, SHORT | {"model": "b"})):
                wait_for(lambda: "to make room for b" in server.log)
            server.complete("x", model="a")
            server.wait_for_state("b", "unloaded")
        assert re.findall(r"\[(\w)\] loaded:", server.log) == ["a"]


@pytest.mark.parametrize(
    "family", choose(zip(["qwen35", "small", "gemma4", "deepseek4"]), [("qwen35",), ("small",)])
)
def test_the_prompt_cache_survives_a_switch(workspace, artifacts, family, tmp_path, monkeypatch):
    artifact = chat_artifact(workspace, family)
    folder = link_models(tmp_path / "models", kept=artifact, other=artifacts["small"])
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    request = {"messages": [say("user", "Tell me more. " * 50)], "seed": 1, "model": "kept"}
    request |= ALL_LOGPROBS | {"max_tokens": 8}
    flags = ("--models-dir", folder, "--models-max", 1)
    with Gateway(*flags, cache=scratch, cwd=scratch) as server:
        prompt = server.request("/apply-template", request)["tokens"]
        first = server.chat(**request)
        for _ in range(2):
            server.complete("x", model="other")
            assert server.loaded() == {"other"}
            assert [path for path in scratch.rglob("*") if path.is_file()] == []
            server.complete("x", model="kept")
        again = server.chat(**request)
    assert cached_tokens(first) == 0
    assert fed_tokens(again) < 32
    assert message_of(again) == message_of(first)
    assert_matches_a_cold_run(workspace, artifact, prompt, again)


def test_a_single_model_sleeps_and_keeps_its_conversation(artifacts):
    with Gateway("-m", artifacts["qwen"], "-a", "q", "--sleep-idle-seconds", 0.3) as server:
        prompt = random_prompt(1, 300)
        first = server.complete(prompt, logprobs=1, model="anything")
        # Monitoring does not keep the model awake, or this would never end.
        wait_for(lambda: server.request("/props")["is_sleeping"])
        assert server.request("/health") == {"status": "ok"}
        assert server.metric("requests_completed_total") == 1
        assert server.states() == {"q": "sleeping"}
        assert server.children() == set()
        again = server.complete(prompt, logprobs=1)
        assert (text_of(again), fed_tokens(again)) == (text_of(first), 1)


def test_a_single_model_that_may_sleep_still_fails_at_the_start(tmp_path):
    flags = ("-m", tmp_path / "absent.ds4bin", "--port", 0, "--sleep-idle-seconds", 5)
    assert "absent.ds4bin" in refusal("ds4-server", *flags)


def test_keys_and_origins_hold_for_every_model(twins):
    flags = ("--models-max", 1, "--api-key", "one,two", "--cors-origin", "https://chat.example")
    with Gateway(*twins, *flags) as server:

        def cached(key, model="a"):
            body = SHORT | {"prompt": random_prompt(2, 300), "model": model}
            return cached_tokens(server.request(COMPLETIONS, body, headers={"x-api-key": key}))

        server.request("/health")
        for path in ("/v1/models", "/models/a", "/metrics", "/props", "/codex/models"):
            server.refusal(path, status=401)
        for path in (COMPLETIONS, "/models/load", "/models/unload"):
            server.refusal(path, SHORT | {"model": "a"}, 401)
        headers = {"x-api-key": "one", "Origin": "https://other.example"}
        server.refusal(COMPLETIONS, SHORT | {"model": "a"}, 403, headers=headers)
        assert server.children() == set()

        assert [cached("one"), cached("one", "b"), cached("two"), cached("one")] == [0, 0, 0, 299]
        headers["Origin"] = "https://chat.example"
        with closing(server.send(COMPLETIONS, SHORT | {"model": "a"}, headers)) as connection:
            response = connection.getresponse()
            allowed = response.getheader("Access-Control-Allow-Origin")
        assert (response.status, allowed) == (200, "https://chat.example")


def test_a_bad_file_fails_alone_and_unloads_nothing(twins):
    (twins[1] / "broken.gguf").write_bytes(b"GGUF" + bytes(8))
    with Gateway(*twins, "--models-max", 1, "--device", "cpu") as server:
        server.complete("x", model="a")
        message = server.refusal(COMPLETIONS, SHORT | {"model": "broken"}, 500)
        assert "'broken' cannot be loaded" in message
        assert "broken.gguf" in message
        assert server.models()["broken"]["status"]["failed"]
        assert server.loaded() == {"a"}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, {"messages": HELLO, "max_tokens": ENDLESS_CONTEXT}),
        (MESSAGES, {"messages": HELLO, "max_tokens": ENDLESS_CONTEXT}),
        (RESPONSES, {"input": "Hello"}),
    ],
    ids=["chat", "messages", "responses"],
)
def test_an_abort_ends_only_its_own_models_replies(twins, path, body):
    with Gateway(*twins) as server:
        server.complete("x", model="a")
        (process,) = server.children()
        survivor, response = start_endless(server, "b")
        body |= {"model": "a", "stream": True, "ignore_eos": True}
        with closing(survivor), closing(server.send(path, body)) as doomed:
            stream = doomed.getresponse()
            os.kill(process, signal.SIGABRT)
            last = events_of(stream)[-1]
            assert "'a' has failed" in last.get("response", last)["error"]["message"]
            read_token(response)
            assert server.complete("x", model="a")["model"] == "a"
        assert "ended by signal 6" in server.log


def test_the_models_end_with_a_server_that_is_killed(twins):
    with Gateway(*twins) as server:
        server.complete("x", model="a")
        (process,) = server.children()
        server.kill()

    def has_ended():
        try:
            return "\nState:\tZ" in Path(f"/proc/{process}/status").read_text()
        except OSError:
            return True

    wait_for(has_ended)


def test_stopping_ends_running_and_waiting_requests_and_saves_the_disk_cache(twins, tmp_path):
    flags = (*twins, "--models-max", 1, "--kv-disk-dir", tmp_path / "kv")
    with Gateway(*flags) as server:
        server.complete(random_prompt(3, 300), model="a")
        connection, response = start_endless(server, "a")
        with closing(connection), closing(server.send(CHAT, {"model": "b"})) as waiting:
            wait_for(lambda: "to make room for b" in server.log)
            server.process.terminate()
            assert waiting.getresponse().status == 503
            assert "shutting down" in events_of(response)[-1]["error"]["message"]
        assert server.process.wait() == 0
    with Gateway(*flags) as server:
        assert fed_tokens(server.complete(random_prompt(3, 300), model="a")) == 1
