"""A mock of the Hugging Face Hub and of its file store, on the loopback."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

REPOSITORY = "me/tiny"
PAGE_ENTRIES = 3
# The variables that choose a cache, a token or offline mode, which a test must not inherit.
VARIABLES = [
    "HF_HUB_CACHE",
    "HUGGINGFACE_HUB_CACHE",
    "LLAMA_CACHE",
    "HF_TOKEN",
    "HUGGING_FACE_HUB_TOKEN",
    "HF_TOKEN_PATH",
    "HF_HUB_DISABLE_IMPLICIT_TOKEN",
    "HF_HUB_OFFLINE",
    "TRANSFORMERS_OFFLINE",
]


class Blob:
    """The contents of a file, of which only `stored` bytes are read from `path`."""

    def __init__(self, path, size=None, stored=16 << 20):
        self.size = size or path.stat().st_size
        with path.open("rb") as file:
            self.start = file.read(stored)
        self.etag = hashlib.sha256(self.start + str(self.size).encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        status, headers, body = self.server.answer(self)
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer = answer
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def close(self):
        self.shutdown()
        self.server_close()


class Hub:
    """Serves REPOSITORY. As on the real Hub, a file's contents are behind a redirect."""

    def __init__(self):
        self.commits, self.refs, self.blobs = {}, {}, {}
        self.token = None  # If it is set, the repository is gated.
        self.status = None  # If it is set, the Hub answers every request with it.
        self.store_statuses = []  # The store gives these answers first.
        self.ignores_ranges = False
        self.requests, self.store_tokens, self.sent = [], set(), {}
        self.site, self.store = Site(self.answer), Site(self.answer_store)

    def close(self):
        self.site.close()
        self.store.close()

    def publish(self, files, branch="main"):
        """Makes a commit with only these files, each a path or a Blob, and returns its hash."""
        commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        blobs = {n: f if isinstance(f, Blob) else Blob(f) for n, f in files.items()}
        self.blobs |= {blob.etag: blob for blob in blobs.values()}
        self.commits[commit] = blobs
        self.refs |= {branch: commit, commit: commit}
        return commit

    def bytes_sent(self, name):
        return self.sent.get(self.commits[self.refs["main"]][name].etag, 0)

    def answer(self, request):
        self.requests.append(request.path)
        url = urlsplit(request.path)
        if self.status:
            return self.status, {"Retry-After": 0}, b""
        if self.token and request.headers["Authorization"] != f"Bearer {self.token}":
            return 401, {"X-Error-Code": "GatedRepo"}, b""
        route = rf"(?:/api/models)?/{REPOSITORY}/(resolve|tree|revision)/([^/]+)/?(.*)"
        match = re.fullmatch(route, url.path)
        if not match or not (commit := self.refs.get(unquote(match[2]))):
            return 404, {"X-Error-Code": "RevisionNotFound" if match else "RepoNotFound"}, b""
        if match[1] == "revision":
            return 200, {}, json.dumps({"id": REPOSITORY, "sha": commit}).encode()
        if match[1] == "tree":
            return self.list_files(commit, url)
        headers = {"X-Repo-Commit": commit}
        if not (blob := self.commits[commit].get(unquote(match[3]))):
            return 404, headers | {"X-Error-Code": "EntryNotFound"}, b""
        linked = {"X-Linked-ETag": f'"{blob.etag}"', "X-Linked-Size": blob.size}
        return 302, headers | linked | {"Location": f"{self.store.url}/{blob.etag}"}, b""

    def list_files(self, commit, url):
        entries = [
            {"type": "file", "path": name, "size": blob.size, "oid": blob.etag[:40]}
            | {"lfs": {"oid": blob.etag, "size": blob.size, "pointerSize": 134}}
            for name, blob in sorted(self.commits[commit].items())
        ]
        start = int(parse_qs(url.query).get("cursor", [0])[0])
        end, headers = start + PAGE_ENTRIES, {}
        if end < len(entries):
            # Like some mirrors, this links to another host than its own.
            link = f"{self.store.url}{url.path}?recursive=true&cursor={end}"
            headers["Link"] = f'<{link}>; rel="next"'
        return 200, headers, json.dumps(entries[start:end]).encode()

    def answer_store(self, request):
        self.store_tokens.add(request.headers["Authorization"])
        if self.store_statuses:
            return self.store_statuses.pop(0), {"Retry-After": 0}, b""
        blob = self.blobs.get(request.path[1:])
        if not blob or request.command != "GET":
            return 403, {}, b""
        status, headers, start, end = 200, {}, 0, blob.size
        if not self.ignores_ranges and (wanted := request.headers["Range"]):
            first, last = wanted.removeprefix("bytes=").split("-")
            start, end = int(first), int(last or end - 1) + 1
            status, headers = 206, {"Content-Range": f"bytes {start}-{end - 1}/{blob.size}"}
        self.sent[blob.etag] = self.sent.get(blob.etag, 0) + end - start
        if end > len(blob.start):
            return 403, {}, b""
        return status, headers, blob.start[start:end]


def use_mock_hub(monkeypatch, home):
    """Yields a Hub that the tools use, with `home` for its cache and its saved token."""
    hub = Hub()
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    settings = {"HF_ENDPOINT": hub.site.url, "HF_HOME": str(home), "no_proxy": "*"}
    for name, value in (settings | {"HF_HUB_ETAG_TIMEOUT": "600"}).items():
        monkeypatch.setenv(name, value)
    yield hub
    hub.close()
