"""The systemd unit is valid, and both it and the Containerfile's image serve a model."""

import json
import os
import re
import shlex
import shutil
import subprocess

import pytest

from support import serving
from support.containers import DEBIAN, build_image
from support.harness import BUILD, ROOT, run
from support.hub import use_mock_hub

UNIT = ROOT / "tools/ds4-server/ds4-server.service"
NOBODY = 65534


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


def test_systemd_accepts_the_installed_unit(tmp_path):
    install = ["cmake", "--install", BUILD, "--prefix", tmp_path / "usr", "--component", "runtime"]
    subprocess.run(install, check=True)
    verify = ("verify", f"--root={tmp_path}", "--recursive-errors=no", UNIT.name)
    # It reports an unknown setting, but still succeeds.
    assert (analyze(*verify).returncode, analyze(*verify).stderr) == (0, "")
    (tmp_path / "usr/bin/ds4-server").unlink()
    assert "not executable" in analyze(*verify).stderr


def test_the_hardening_leaves_the_gpus_usable():
    """Asks systemd what the settings imply. ProtectClock, for one, adds a list of devices."""
    report = analyze("security", "--offline=true", "--json=short", UNIT).stdout
    found = {row["name"]: row["description"] for row in json.loads(report)}
    assert found["DeviceAllow="] == "Service has no device ACL"
    assert "has access to hardware devices" in found["PrivateDevices="]
    assert "may create writable executable" in found["MemoryDenyWriteExecute="]
    assert "full access to non-process /proc files" in found["ProcSubset="]
    assert "non-root" in found["User=/DynamicUser="]
    assert "SupplementaryGroups=render video\n" in UNIT.read_text()


def confine_as_the_unit(image, folder, flags):
    """Returns the unit's command, as a user who can write only where the unit allows."""
    text = UNIT.read_text().replace("%S", "/var/lib").replace("%C", "/var/cache")
    unit = dict(re.findall(r"^(\w+)=(.*)", text, re.M))
    writable = [
        "/tmp",
        f"/var/lib/{unit['StateDirectory']}",
        f"/var/cache/{unit['CacheDirectory']}",
    ]
    mounts = {target: folder / str(index) for index, target in enumerate(writable)}
    for source in mounts.values():
        source.mkdir(parents=True)
        os.chown(source, NOBODY, NOBODY)
    image.variables = {name: image.variables[name] for name in ["PATH", "HF_ENDPOINT"]}
    image.variables |= dict(setting.split("=") for setting in unit["Environment"].split())
    image.folder = unit["WorkingDirectory"]
    words = unit["ExecStart"].replace("$DS4_SERVER_FLAGS", shlex.join(flags)).split()
    return image.command(*words, mounts=mounts, read_only=True, user=f"{NOBODY}:{NOBODY}")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    yield from use_mock_hub(monkeypatch, tmp_path / "home")


@pytest.fixture
def roots(tmp_path):
    """Gives a folder for chroots, which is removed even after a failure, since they are large."""
    if subprocess.run(["unshare", "--mount", "true"]).returncode != 0:
        pytest.skip("making a root needs root")
    (tmp_path / "roots").mkdir()
    yield tmp_path / "roots"
    shutil.rmtree(tmp_path / "roots")


@pytest.mark.full
@pytest.mark.timeout(3600)
def test_the_containerfile_in_a_clean_root(workspace, hub, roots, tmp_path):
    # At the checkout's own path and with its setting of assertions, ccache already has the objects.
    text = (ROOT / "Containerfile").read_text().replace("WORKDIR /src", f"WORKDIR {ROOT}")
    ccache = subprocess.check_output(["ccache", "--get-config", "cache_dir"], text=True).strip()
    assertions = re.search("DS4_ASSERTIONS:.*", (BUILD / "CMakeCache.txt").read_text())[0]
    arguments = {"BASE": DEBIAN, "CMAKE_FLAGS": f"-D{assertions}"}
    image = build_image(text, ROOT, roots, arguments, {"/root/.cache/ccache": ccache})
    image.variables["HF_ENDPOINT"] = hub.site.url
    model = workspace.case("small.gguf").path
    hub.publish({"m-Q4_K_M.gguf": model})
    # Tests listen on the loopback only.
    flags = ["-hf", "me/tiny", "--device", "cpu", "--port", "0", "--host", "127.0.0.1"]
    with serving.Server(model, "--device", "cpu") as server:
        expected = server.complete("Hi")["choices"][0]["text"]

    with serving.Server(command=image.command(*image.entry_point, *flags)) as server:
        assert server.complete("Hi")["choices"][0]["text"] == expected
    assert list(image.path("/data").glob("huggingface/hub/models--me--tiny/blobs/*"))
    assert list(image.path("/data").glob("cache/ds4/artifacts/*.ds4bin"))
    for_gpu = ("ds4-compile", "hf:me/tiny", "--device", "gfx1151", "-o", "/data/gpu.ds4bin")
    subprocess.run(image.command(*for_gpu), check=True)
    assert "gfx1151" in run("ds4-inspect", image.path("/data/gpu.ds4bin")).stdout

    with serving.Server(command=confine_as_the_unit(image, roots / "unit", flags)) as server:
        assert server.complete("Hi")["choices"][0]["text"] == expected
