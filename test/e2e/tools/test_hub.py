"""Models from a mock of the Hub: what is downloaded, what is not, and what works offline."""

import json
import os
import re
import shutil

import pytest

from models.model_files import write_gguf
from models.tiny_models import MODELS
from support.harness import BUILD, ONE_ISA, inspect, plan_of, refusal, run
from support.hub import Blob, use_mock_hub
from support.serving import Server

SMALL = MODELS["small"]
CPU = ("--device", "cpu:1GiB", "--ctx", 256)
TOKEN = "hf_madeUpForThisTest"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    yield from use_mock_hub(monkeypatch, tmp_path / "home")


@pytest.fixture
def repository(tmp_path):
    return tmp_path / "home/hub/models--me--tiny"


@pytest.fixture
def variant(workspace):
    """Gives a function that returns a tiny model with this name in its header."""
    return lambda name: workspace.once(
        f"hub-{name}.gguf", lambda path: write_gguf(SMALL, path, {"general.name": name})
    )


@pytest.fixture
def shards(tmp_path):
    """A tiny model in shards, as the files of a folder with a name that a URL must escape."""
    write_gguf(SMALL, tmp_path / "m-UD-Q2_K_XL.gguf", split_max_tensors=8)
    paths = sorted(tmp_path.glob("m-UD-*.gguf"))
    assert len(paths) > 1
    return {f"two bits #1/{path.name}": path for path in paths}


@pytest.fixture
def compiled(tmp_path):
    """Gives a function that compiles a model, and returns the artifact's description."""

    def compiled(*flags):
        run("ds4-compile", *flags, *CPU, *ONE_ISA, "-o", tmp_path / "out.ds4bin")
        return inspect(tmp_path / "out.ds4bin")

    return compiled


def downloads(repository):
    return sorted(path.name for path in repository.glob("blobs/*"))


def test_shards_are_fetched_into_the_shared_cache(hub, repository, shards, variant):
    others = {name: variant("other") for name in ["a-Q4_K_M.gguf", "mmproj-Q2_K_XL.gguf"]}
    commit = hub.publish(shards | others)
    hub.store_statuses = [503, 429]
    prompt = ("-p", "Hi", "-n", 8, "--temp", 0, *CPU)
    expected = run("ds4-run", next(iter(shards.values())), *prompt).stdout
    assert run("ds4-run", "-hf", "me/tiny:q2_k_xl", *prompt).stdout == expected

    assert (repository / "refs/main").read_text() == commit
    assert downloads(repository) == sorted(Blob(path).etag for path in shards.values())
    for name, path in shards.items():
        link = repository / "snapshots" / commit / name
        assert os.readlink(link) == f"../../../blobs/{Blob(path).etag}"
        assert link.read_bytes() == path.read_bytes()

    hub.requests.clear()
    flags = ("-p", 0, "-n", 2, "-r", 1, *CPU, "--offline")
    names = ["me/tiny:UD-Q2_K_XL", f"me/tiny@{commit}"]
    rows = json.loads(run("ds4-bench", "-hf", ",".join(names), *flags, "-o", "json").stdout)
    assert [row["hf_repo"] for row in rows] == names
    assert hub.requests == []


@pytest.mark.parametrize("ignores_ranges", [False, True])
def test_a_plan_from_headers_is_that_of_the_files(hub, repository, shards, ignores_ranges):
    hub.publish(shards)
    hub.ignores_ranges = ignores_ranges
    remote = plan_of("hf:me/tiny:Q2_K_XL", *CPU)
    local = plan_of(next(iter(shards.values())), *CPU)
    assert remote | {"model": ""} == local | {"model": ""}
    assert downloads(repository) == []


def test_each_spelling_selects_its_file(hub, variant):
    old = hub.publish({"m-Q4_K_M.gguf": variant("old")})
    hub.publish({"m-Q4_K_M.gguf": variant("proposed")}, branch="refs/pr/1")
    hub.publish({"m-Q4_K_M.gguf": variant("new"), "sub/m-Q8_0.gguf": variant("other")})
    cases = [
        ("other", "-hf", "me/tiny:Q4_K_M", "-hff", "sub/m-Q8_0.gguf"),
        ("other", "hf:me/tiny:sub/m-Q8_0.gguf"),
        ("new", variant("old"), "-hf", "me/tiny:Q4_K_M"),
        ("proposed", "hf:me/tiny@refs/pr/1:Q4_K_M"),
        ("old", "--hf-repo", f"me/tiny@{old}:q4_k_m"),
    ]
    for expected, *flags in cases:
        plan = run("ds4-compile", *flags, *CPU, "--plan-only").stdout
        assert plan.startswith(f"{expected} (")
    assert "no Q5_0; choose one of Q4_K_M, Q8_0" in refusal("ds4-compile", "hf:me/tiny:Q5_0")
    assert "no revision 'v9'" in refusal("ds4-compile", "hf:me/tiny@v9")
    for flags in [("-hf", "tiny"), ("-hf", "me/tiny", "-hff", "m.bin")]:
        assert "--hf-" in refusal("ds4-compile", *flags, status=2)


def test_what_cannot_run_costs_no_download(hub, repository, workspace, variant, tmp_path):
    large = Blob(workspace.real_size("llama-3.1-8b-q4_k_m"))
    write_gguf(SMALL, tmp_path / "odd.gguf", {"general.architecture": "odd"})
    hub.publish(
        {
            "m-Q4_K_M.gguf": large,
            "m-Q8_0.gguf": Blob(variant("new"), size=2 * shutil.disk_usage(tmp_path).total),
            "m-Q5_0.gguf": tmp_path / "odd.gguf",
            "m-Q6_K-00001-of-00002.gguf": variant("old"),
        }
    )
    causes = {
        "Q4_K_M": "more than its 1.00 GiB.* nothing was downloaded",
        "Q8_0": "the disk of .* free",
        "Q5_0": "architecture 'odd'",
        "Q6_K": "lacks the shard m-Q6_K-00002-of-00002.gguf",
    }
    for name, cause in causes.items():
        assert re.search(cause, refusal("ds4-run", "-hf", f"me/tiny:{name}", "-p", "Hi", *CPU))
    assert downloads(repository) == []
    assert 0 < hub.bytes_sent("m-Q4_K_M.gguf") < large.size / 500


def test_plan_only_lists_the_quantizations_that_fit(hub, repository, workspace, variant):
    large = workspace.real_size("llama-3.1-8b-q4_k_m")
    files = {"m-Q4_K_M.gguf": large, "m-Q2_K.gguf": variant("new")}
    broken = Blob(variant("new"), size=variant("new").stat().st_size - 100)
    hub.publish(files | {"m-F16.gguf": broken, "mmproj-F32.gguf": variant("old")})

    card = ("--device", "gfx1201:8GiB")
    report = plan_of("hf:me/tiny", *card)
    rows = {row["name"]: row for row in report["quantizations"]}
    assert (report["default"], list(rows)) == ("Q4_K_M", ["F16", "Q2_K", "Q4_K_M"])
    assert rows["Q4_K_M"]["context"] == plan_of(large, *card)["context"]
    assert rows["Q4_K_M"]["bytes"] == rows["Q4_K_M"]["download_bytes"] == large.stat().st_size
    assert not rows["F16"]["fits"]
    assert "truncated" in rows["F16"]["error"]

    table = run("ds4-compile", "-hf", "me/tiny", "--plan-only", *CPU).stdout
    assert re.search(r"^Q2_K +yes .* 256 ", table, re.M)
    assert re.search(r"^Q4_K_M +no .*^Q4_K_M: .* more than its 1.00 GiB", table, re.M | re.S)
    assert downloads(repository) == []

    nothing = run("ds4-compile", "hf:me/tiny", "--plan-only", "--device", "cpu:1KiB", status=1)
    assert "no quantization of 'me/tiny' can run" in nothing.stderr
    # A failed transfer says nothing about a file.
    hub.store_statuses = [500] * 6
    assert "HTTP 500" in refusal("ds4-compile", "hf:me/tiny", "--plan-only", *CPU)


def test_safetensors_are_planned_first_too(hub, repository, workspace, variant, compiled):
    folder = workspace.case("small.hf").path
    files = {path.name: path for path in folder.iterdir()}
    hub.publish(files | {"m-Q8_0.gguf": variant("other")})
    assert "more than its" in refusal("ds4-compile", "hf:me/tiny", "--device", "cpu:1KiB")
    assert plan_of("hf:me/tiny", *CPU)["devices"] == plan_of(folder, *CPU)["devices"]
    assert not list(repository.glob("snapshots/*/*.safetensors"))
    for flags in [(), ("--offline",)]:
        assert compiled("hf:me/tiny", *flags)["model_name"] == "tiny"
        assert compiled("-hf", "me/tiny", *flags)["model_name"] == "other"


def test_the_token_reaches_only_the_hub(hub, variant, tmp_path):
    hub.publish({f"m-Q{bits}_0.gguf": variant("new") for bits in [1, 2, 4, 5, 8]})
    hub.token = TOKEN
    flags = ("-hf", "me/tiny", "--tokenize", "-p", "Hi", *CPU)
    assert "hf auth login" in refusal("ds4-run", *flags)
    assert "wrong" not in refusal("ds4-run", *flags, "-hft", "wrong")
    assert TOKEN not in run("ds4-run", *flags, "-hft", TOKEN).stderr
    (tmp_path / "home/token").write_text(TOKEN + "\n")
    output = tmp_path / "out.ds4bin"
    log = run("ds4-compile", "hf:me/tiny", *CPU, *ONE_ISA, "-o", output).stderr
    assert "using the cached" not in log
    assert TOKEN not in log
    assert TOKEN.encode() not in output.read_bytes()
    assert hub.store_tokens == {None}


def test_names_in_a_repository_stay_inside_the_cache(hub, variant, tmp_path):
    names = ["../../../../up-Q8_0.gguf", f"{tmp_path}/root-Q8_0.gguf", "a/../../b-Q8_0.gguf"]
    hub.publish(dict.fromkeys(names, variant("new")))
    for selector in ["Q8_0", *names]:
        assert "has no model" in refusal("ds4-compile", f"hf:me/tiny:{selector}", *CPU)
    assert list(tmp_path.iterdir()) == []


def test_offline_finds_a_quantization_of_an_older_commit(hub, repository, variant, compiled):
    files = {"m-Q4_K_M.gguf": variant("old"), "m-Q8_0.gguf": variant("other")}
    first = hub.publish(files)
    compiled("hf:me/tiny")
    hub.publish(files)
    compiled("hf:me/tiny:Q8_0")
    hub.publish({"m-Q4_K_M.gguf": variant("proposed"), "m-F16.gguf": variant("new")}, branch="next")
    compiled("hf:me/tiny@next")
    # A busy Hub is waited for, although the default quantization is cached.
    hub.store_statuses = [429]
    assert len(plan_of("hf:me/tiny@next", *CPU)["quantizations"]) == 2

    hub.requests.clear()
    cases = {
        ":Q4_K_M": "old",
        ":Q8_0": "other",
        "@next:Q4_K_M": "proposed",
        f"@{first}:Q4_K_M": "old",
    }
    for suffix, expected in cases.items():
        assert plan_of(f"hf:me/tiny{suffix}", *CPU, "--offline")["model_name"] == expected
    assert "not in the cache" in refusal("ds4-compile", "hf:me/tiny@next:Q8_0", "--offline")
    assert hub.requests == []


def test_a_server_follows_the_revision_and_starts_without_the_hub(
    hub, workspace, variant, tmp_path
):
    cache = tmp_path / "cache"
    (cache / "ds4").mkdir(parents=True)
    (cache / "ds4/kernels").symlink_to(BUILD / "cache/ds4/kernels")

    def start():
        """Returns the name in the header of the model that is served, and the log."""
        with Server("-hf", "me/tiny", *CPU, cache=cache) as server:
            assert server.complete("Hi")["model"] == "tiny"
            (artifact,) = cache.glob("ds4/artifacts/*.ds4bin")
            return inspect(artifact)["model_name"], server.log

    hub.publish({"m-Q4_K_M.gguf": variant("old")})
    assert start()[0] == "old"
    name, log = start()
    assert name == "old"
    assert "wrote" not in log

    hub.publish({"m-Q4_K_M.gguf": workspace.real_size("llama-3.1-8b-q4_k_m")})
    name, log = start()
    assert name == "old"
    assert "cannot be updated" in log

    hub.publish({"m-Q4_K_M.gguf": variant("new")})
    assert start()[0] == "new"
    hub.status = 503
    name, log = start()
    assert name == "new"
    assert "using the cached" in log
