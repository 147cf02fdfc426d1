"""Starts ds4-server on a free port of the loopback, and talks to it."""

import http.client
import json
import os
import re
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from support.harness import BUILD

PROGRAM = os.environ.get("DS4_TEST_SERVER", BUILD / "bin/ds4-server")
CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
MESSAGES = "/v1/messages"
RESPONSES = "/v1/responses"
# This limit, in seconds, only ends a test that hangs.
PATIENCE = 600
# A tiny model fills the usual context in seconds, so a reply that must outlast a test needs a
# longer one.
ENDLESS_CONTEXT = 1 << 16
ENDLESS = {"prompt": "Once", "max_tokens": ENDLESS_CONTEXT, "ignore_eos": True, "stream": True}


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def lines_of(response):
    return (line.decode().rstrip("\n") for line in response if line != b"\n")


def events_of(response):
    lines = [line for line in lines_of(response) if line.startswith("data: ")]
    return [json.loads(line[6:]) for line in lines if line != "data: [DONE]"]


class Server:
    """A running ds4-server. The end of a `with` block sends SIGTERM and expects a clean exit."""

    def __init__(self, *arguments, cache=BUILD / "cache", cwd=None, command=None):
        """A `command` replaces the built server and its arguments."""
        self.folder = tempfile.TemporaryDirectory()
        self.log_file = Path(self.folder.name, "log")
        command = command or [PROGRAM, "--port", 0, "--threads", 1, *arguments]
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                stderr=log,
                cwd=cwd,
                env=os.environ | {"XDG_CACHE_HOME": str(cache)},
            )
        self.port = int(wait_for(self.announcement)[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def announcement(self):
        assert self.process.poll() is None, self.log
        return re.search(r"serving .* on http://127\.0\.0\.1:(\d+):", self.log)

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        was_killed = self.process.returncode is not None
        self.process.terminate()
        status = self.process.wait(PATIENCE)
        print(self.log[-4000:])
        assert failure or was_killed or status == 0

    def kill(self):
        self.process.kill()
        self.process.wait()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def send(self, path, body=None, headers=(), method=None):
        """Returns the connection, with its response still to be read."""
        connection = self.connect()
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, dict(headers))
        return connection

    def request(self, path, body=None, status=200, **options):
        with closing(self.send(path, body, **options)) as connection:
            response = connection.getresponse()
            text = response.read().decode()
        assert response.status == status, text
        return json.loads(text) if "json" in response.getheader("Content-Type", "") else text

    def refusal(self, path, body=None, status=400, **options):
        return self.request(path, body, status, **options)["error"]["message"]

    def stream(self, path, body):
        with closing(self.send(path, body | {"stream": True})) as connection:
            response = connection.getresponse()
            assert response.status == 200, response.read()
            return events_of(response)

    def chat(self, messages, **fields):
        return self.request(CHAT, {"messages": messages, **fields})

    def complete(self, prompt, **fields):
        usual = {"max_tokens": 8, "temperature": 0, "ignore_eos": True}
        return self.request(COMPLETIONS, {"prompt": prompt, **usual, **fields})

    def metric(self, name):
        return float(re.search(rf"^ds4_{name} (.+)$", self.request("/metrics"), re.M)[1])

    def memory_bytes(self, field="VmRSS"):
        """Returns a field of the process's /proc/PID/status. VmHWM is the peak of VmRSS."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) << 10

    def wait_until_idle(self):
        wait_for(lambda: self.metric("requests_running") + self.metric("requests_waiting") == 0)


def cached_tokens(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def fed_tokens(reply):
    """Returns how many tokens of the prompt were computed, and not found in the cache."""
    return reply["usage"]["prompt_tokens"] - cached_tokens(reply)


def text_of(reply):
    return reply["choices"][0]["text"]


def message_of(reply):
    return reply["choices"][0]["message"]


def calls_of(message):
    functions = [call["function"] for call in message.get("tool_calls", [])]
    return [(function["name"], json.loads(function["arguments"])) for function in functions]
