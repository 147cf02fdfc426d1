"""Runs the real Codex and Claude Code against a server whose model follows a script."""

import json
import re
import subprocess
import threading
from collections import deque
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

from models.agent_models import agent_artifact
from models.chat_models import DIALECTS, call, say, template_flags
from support.network import a_namespace_for_this_thread, ip
from support.serving import MESSAGES, PATIENCE, RESPONSES, Server

ALIAS = "local"
THOUGHT = "Let me think about which step is the right one to take next."
SUMMARY = "We read many files, and more are left."


def program_in(package, path):
    return Path(find_spec(package).origin).parent / path


@dataclass
class Step:
    """What the model writes for one request: a call, or else an answer."""

    tool: str | None = None
    arguments: dict | None = None
    answer: str = "Done."
    cut: int = 0  # how many characters are missing at the end

    def written_in(self, dialect):
        reply = {"content": "" if self.tool else self.answer, "reasoning_content": THOUGHT}
        if self.tool:
            reply["tool_calls"] = [call(self.tool, self.arguments)]
        text = dialect.writing(reply)
        return text[: len(text) - self.cut]


@dataclass
class Exchange:
    """A request of the agent, and the server's response."""

    path: str
    body: dict
    status: int
    response: str
    is_summary: bool
    # These count tokens, as the server's log gives them. They are 0 if the model did not run.
    prompt: int
    cached: int

    @property
    def is_cut(self):
        """Whether the end of the context cut the reply off, so that its step is taken again."""
        return "context_window_exceeded" in self.response


class Prompter(BaseHTTPRequestHandler):
    """Passes each request on to the server, with the script's next step as its `guided_choice`."""

    protocol_version = "HTTP/1.1"

    def forward(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {k: v for k, v in self.headers.items() if k.lower() != "content-length"}
        with self.server.stage.lock:
            response, reply = self.server.stage.serve(self.command, self.path, headers, data)
        self.send_response(response.status)
        self.send_header("Content-Type", response.getheader("Content-Type"))
        self.send_header("Content-Length", len(reply))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_HEAD = do_POST = forward

    def log_message(self, *_):
        pass


class Stage:
    """An agent in a scratch home, and the record of its requests. A subclass has a `context`."""

    def __init__(self, server, dialect, folder, url):
        self.server, self.dialect, self.url = server, dialect, url
        self.home, self.work = folder / "home", folder / "work"
        for made in (self.home, self.work, self.home / "tmp"):
            made.mkdir()
        self.variables = {}
        self.script = deque()
        self.exchanges = []
        self.lock = threading.Lock()

    def serve(self, method, target, headers, data):
        path, body = target.partition("?")[0], json.loads(data or "{}")
        summary = None
        if data and path in (MESSAGES, RESPONSES):
            summary = self.summary_for(body)
            text = summary or (self.script[0] if self.script else Step()).written_in(self.dialect)
            data = json.dumps(body | {"guided_choice": [text]}).encode()
        logged = len(self.server.log)
        with closing(self.server.send(target, data or None, headers, method)) as connection:
            response = connection.getresponse()
            reply = response.read()
        counts = re.search(r"prompt of (\d+) tokens, (\d+) cached", self.server.log[logged:])
        figures = map(int, counts.groups() if counts else (0, 0))
        made = Exchange(path, body, response.status, reply.decode(), bool(summary), *figures)
        self.exchanges.append(made)
        if counts and not summary and not made.is_cut and self.script:
            self.script.popleft()
        return response, reply

    def run(self, command, steps):
        """Runs the agent through all the steps, and returns the exchanges of that run."""
        self.script.extend(steps)
        start = len(self.exchanges)
        environment = {"HOME": self.home, "TMPDIR": self.home / "tmp", "PATH": "/usr/bin:/bin"}
        result = subprocess.run(
            command,
            cwd=self.work,
            env=environment | self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        print(result.stdout[-2000:], result.stderr[-600:])
        assert (result.returncode, len(self.script)) == (0, 0)
        assert "Done." in result.stdout
        return self.exchanges[start:]


class Codex(Stage):
    def configure(self, settings):
        (self.home / ".codex").mkdir()
        (self.home / ".codex/config.toml").write_text(settings)

    def say(self, text, steps, *flags, resumes=False):
        # Codex's own sandbox needs user namespaces, which not every machine allows.
        command = [program_in("codex_cli_bin", "bin/codex"), "exec", "--skip-git-repo-check"]
        command += ["--sandbox", "danger-full-access", *(["resume", "--last"] if resumes else [])]
        return self.run([*command, text, *flags], steps)

    def summary_for(self, body):
        """Returns what the model writes if Codex, or the server, is about to ask for a summary."""
        if body.get("tools") == []:
            return Step(answer=SUMMARY).written_in(self.dialect)
        is_asked = body["input"][-1].get("type") == "compaction_trigger"
        return SUMMARY if is_asked or self.size_of(body) > 0.85 * self.context else None

    def size_of(self, body):
        return self.server.request(f"{RESPONSES}/input_tokens", body)["input_tokens"]

    def size_of_instructions(self, body):
        rules = [item for item in body["input"] if item.get("role") == "developer"]
        return self.size_of(body | {"input": [*rules, say("user", "")]})

    def reasoning_in(self, body):
        """Returns how many replies the agent has sent back with their reasoning."""
        return json.dumps(body).count(THOUGHT)


class ClaudeCode(Stage):
    def say(self, text, steps, *flags, resumes=False):
        command = [program_in("claude_agent_sdk", "_bundled/claude"), "-p", text, *flags]
        command += ["--continue"] if resumes else []
        return self.run([*command, "--allowedTools", "Bash,Read,Write"], steps)

    def summary_for(self, body):
        """Claude Code asks for the summary in these tags."""
        last = [message for message in body["messages"] if message["role"] == "user"][-1]
        summary = Step(answer=f"<summary>{SUMMARY}</summary>")
        return summary.written_in(self.dialect) if "<summary>" in json.dumps(last) else None

    def size_of_instructions(self, body):
        body = body | {"messages": [say("user", "")]}
        return self.server.request(f"{MESSAGES}/count_tokens", body)["input_tokens"]

    def reasoning_in(self, body):
        """Claude Code asks for hidden reasoning, which the signature holds."""
        return json.dumps(body).count(THOUGHT.encode().hex())


@contextmanager
def staged(agent, workspace, folder, family, has_stock_template):
    """Gives a `Stage` of the class `agent`, in a network namespace that has only a loopback."""
    dialect = DIALECTS[family].with_stock_template() if has_stock_template else DIALECTS[family]
    flags = ["-m", agent_artifact(workspace, family), "--ctx", agent.context, "--alias", ALIAS]
    flags += template_flags(workspace, dialect.template)
    with a_namespace_for_this_thread():
        ip("link set lo up")
        with Server(*flags) as server, ThreadingHTTPServer(("127.0.0.1", 0), Prompter) as proxy:
            url = f"http://127.0.0.1:{proxy.server_port}"
            proxy.stage = agent(server, dialect, folder, url)
            threading.Thread(target=proxy.serve_forever).start()
            try:
                yield proxy.stage
            finally:
                proxy.shutdown()
