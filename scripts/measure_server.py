#!/usr/bin/env python3
"""Time ds4-server or llama-server by a client's clock, and print the figures as JSON.

    measure_server.py -- ds4-server -m model.ds4bin
    measure_server.py -- llama-server -m model.gguf -c 70000 -fa on
    measure_server.py --url http://127.0.0.1:8000

Given a command, it starts the server on a free port and stops it afterwards. Any chat model works,
including those with the random weights of synth_gguf.py.
"""

import argparse
import http.client
import json
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.parse
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

PATIENCE_SECONDS = 1800
# A model with random weights hardly ever ends a string, so it writes as many tokens as it may.
SCHEMA = {"type": "object", "properties": {"story": {"type": "string"}}, "required": ["story"]}
SAMPLINGS: dict[str, dict[str, Any]] = {
    "greedy": {"temperature": 0},
    "default": {},
    "schema": {
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}
    },
    "top_k_0": {"top_k": 0, "top_p": 0.95},
    "top_logprobs_5": {"logprobs": True, "top_logprobs": 5},
}
SENTENCE = "read each file before you edit it and run all tests again after any change"
# With synth_gguf.py's vocabulary and template, these two messages add 39 tokens to a prompt.
ANSWER, QUESTION = "OK.", "Now do part {:02}."


class MeasurementError(Exception):
    """The server did not start, or did not answer as it should."""


class Reply(NamedTuple):
    """A streamed reply. The times are readings of `time.perf_counter`."""

    sent: float
    first_token: float
    ended: float
    usage: dict[str, Any]

    @property
    def tokens(self) -> int:
        return int(self.usage["completion_tokens"])


@contextmanager
def request(url: str, path: str, body: object = None) -> Iterator[http.client.HTTPResponse]:
    address = urllib.parse.urlsplit(url)
    with closing(http.client.HTTPConnection(address.netloc, timeout=PATIENCE_SECONDS)) as link:
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        link.request(method, path, data, {"Content-Type": "application/json"})
        response = link.getresponse()
        if response.status != 200:
            raise MeasurementError(f"{path} answered {response.status}: {response.read().decode()}")
        yield response


@contextmanager
def running(command: Sequence[object]) -> Iterator[str]:
    """Starts a server on the loopback, and yields its URL once it is ready."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    words = [str(word) for word in (*command, "--host", "127.0.0.1", "--port", port)]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(words, stdout=log, stderr=log) as process,
    ):
        try:
            while not is_ready(url):
                if process.poll() is not None:
                    log.seek(0)
                    ending = log.read()[-2000:].decode(errors="replace")
                    raise MeasurementError(f"{words[0]} ended before it was ready:\n{ending}")
                time.sleep(0.1)
            yield url
        finally:
            # A server that is asked to stop first saves its prompt cache, which nobody needs here.
            process.kill()


def is_ready(url: str) -> bool:
    try:
        with request(url, "/health"):
            return True
    except (OSError, MeasurementError):
        return False


def has_token(event: dict[str, Any]) -> bool:
    """Tells a token, or the end that it caused, from an event that only opens the reply."""
    return any(
        choice.get("finish_reason")
        or any(choice["delta"].get(key) for key in ("content", "reasoning_content"))
        for choice in event.get("choices", [])
    )


def chat(url: str, messages: list[dict[str, str]], tokens: int, **fields: Any) -> Reply:
    body = {"messages": messages, "max_tokens": tokens, "ignore_eos": True, "seed": 1, **fields}
    body |= {"stream": True, "stream_options": {"include_usage": True}}
    sent, first_token, last = time.perf_counter(), None, b"{}"
    with request(url, "/v1/chat/completions", body) as response:
        for line in response:
            if not line.startswith(b"data: {"):
                continue
            # Only the first and last events are parsed, so that this client keeps up with many.
            last = line.removeprefix(b"data: ")
            if first_token is None and has_token(json.loads(last)):
                first_token = time.perf_counter()
        ended = time.perf_counter()
    usage = json.loads(last).get("usage")
    if first_token is None or not usage:
        raise MeasurementError(f"a reply ended without its tokens or its usage: {last.decode()}")
    return Reply(sent, first_token, ended, usage)


def say(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}


def decode_speeds(url: str, tokens: int = 256, repetitions: int = 3) -> dict[str, float]:
    """Returns the median tokens/s after the first token, for each of `SAMPLINGS`."""

    def speed(fields: dict[str, Any]) -> float:
        reply = chat(url, [say("user", "Write a long story, as JSON.")], tokens, **fields)
        if reply.tokens < max(tokens // 4, 2):
            raise MeasurementError(f"a reply of {reply.tokens} tokens is too short to time")
        return (reply.tokens - 1) / (reply.ended - reply.first_token)

    chat(url, [say("user", "Warm up.")], 8)
    return {
        name: round(statistics.median(speed(fields) for _ in range(repetitions)), 1)
        for name, fields in SAMPLINGS.items()
    }


def text_of_length(url: str, tokens: int) -> str:
    """Returns about `tokens` tokens of words. They are new each time, so no cache has them."""
    text = " ".join(random.choices(SENTENCE.split(), k=tokens))
    with request(url, "/tokenize", {"content": text}) as response:
        return text[: len(text) * tokens // len(json.load(response)["tokens"])]


def turn_waits(url: str, system_tokens: int = 30000, turns: int = 3) -> list[dict[str, float]]:
    """Returns the wait for each turn's first token. A turn is sent as the one before it ends."""
    messages = [say("system", text_of_length(url, system_tokens))]
    waits = []
    for turn in range(turns):
        messages.append(say("user", QUESTION.format(turn)))
        reply = chat(url, messages, 8, temperature=0)
        messages.append(say("assistant", ANSWER))
        waits.append(
            {
                "first_token_ms": round(1000 * (reply.first_token - reply.sent), 1),
                "prompt_tokens": reply.usage["prompt_tokens"],
                "cached_tokens": reply.usage.get("prompt_tokens_details", {}).get("cached_tokens"),
            }
        )
    return waits


def burst(url: str, clients: int, tokens: int = 256) -> dict[str, float]:
    """Sends short requests together. Returns their total speed, and the longest wait to begin."""

    def ask(client: int) -> Reply:
        return chat(url, [say("user", QUESTION.format(client))], tokens, temperature=0)

    with ThreadPoolExecutor(clients) as pool:
        replies = list(pool.map(ask, range(clients)))
    seconds = max(reply.ended for reply in replies) - min(reply.sent for reply in replies)
    return {
        "clients": clients,
        "tokens_per_second": round(sum(reply.tokens for reply in replies) / seconds, 1),
        "last_first_token_ms": round(1000 * max(r.first_token - r.sent for r in replies), 1),
    }


def measure(
    url: str,
    system_tokens: int = 30000,
    tokens: int = 256,
    repetitions: int = 3,
    turns: int = 3,
    clients: Sequence[int] = (),
) -> dict[str, Any]:
    """Returns all figures. Zero repetitions or turns leave theirs out."""
    figures: dict[str, Any] = {}
    if repetitions:
        figures["tokens_per_second"] = decode_speeds(url, tokens, repetitions)
    if clients:
        figures["bursts"] = [burst(url, count, tokens) for count in clients]
    # The turns come last, since a server may still be saving their long prompt afterwards.
    if turns:
        figures["turns"] = turn_waits(url, system_tokens, turns)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("command", nargs="*", help="the server and its flags, after --")
    parser.add_argument("--url", help="a server that is running already")
    parser.add_argument("--system-tokens", type=int, default=30000, help="before the turns")
    parser.add_argument("--tokens", type=int, default=256, help="in each timed reply")
    parser.add_argument("--repetitions", type=int, default=3, help="of each timed reply")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument(
        "--clients", type=int, nargs="+", default=[], help="also time this many requests at once"
    )
    options = vars(parser.parse_args())
    command, url = options.pop("command"), options.pop("url")
    if bool(command) == bool(url):
        parser.error("give either a command or --url")
    try:
        if url:
            figures = measure(url, **options)
        else:
            with running(command) as url:
                figures = measure(url, **options)
    except (OSError, MeasurementError) as error:
        sys.exit(f"error: {error}")
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
