"""scripts/measure_server.py times every row, and its turns add the tokens that it says."""

import json
import subprocess
import sys

from models.chat_models import chat_artifact
from support.harness import ROOT
from support.serving import PROGRAM


def measure(*words):
    command = [sys.executable, ROOT / "scripts/measure_server.py", *words]
    return subprocess.run([str(word) for word in command], capture_output=True, text=True)


def test_it_starts_a_server_and_prints_every_figure(workspace):
    flags = ("--system-tokens", 600, "--tokens", 8, "--repetitions", 1, "--clients", 3)
    result = measure(*flags, "--", PROGRAM, "-m", chat_artifact(workspace, "small"), "-t", 1)
    assert result.returncode == 0, result.stderr
    figures = json.loads(result.stdout)
    speeds = figures["tokens_per_second"]
    assert list(speeds) == ["greedy", "default", "schema", "top_k_0", "top_logprobs_5"]
    assert min(speeds.values()) > 0
    assert [burst["clients"] for burst in figures["bursts"]] == [3]
    first, second, third = figures["turns"]
    assert 600 <= first["prompt_tokens"] < 700
    assert first["cached_tokens"] < 20
    for earlier, later in [(first, second), (second, third)]:
        assert later["prompt_tokens"] - earlier["prompt_tokens"] == 39
        assert later["cached_tokens"] >= earlier["prompt_tokens"]


def test_a_server_that_does_not_start_is_one_error(tmp_path):
    result = measure("--", PROGRAM, "-m", tmp_path / "absent.ds4bin")
    assert (result.returncode, result.stdout) == (1, "")
    assert "ended before it was ready" in result.stderr
    assert "absent.ds4bin" in result.stderr
