"""Where the tools look for ROCm's libraries. Small libraries of our own take their names."""

import subprocess

import pytest

from support.amd import CLANG
from support.harness import SIMULATOR, run

PIP_FOLDER = "lib/python3.12/site-packages/_rocm_sdk_core/lib"
HIPRTC_FUNCTIONS = ["CreateProgram", "CompileProgram", "GetProgramLogSize", "GetProgramLog"]
HIPRTC_FUNCTIONS += ["GetCodeSize", "GetCode"]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Gives a function that puts HIP and hiprtc in a folder, under the names that wheels use."""
    for name in [
        "DS4_HIP_LIBRARY",
        "DS4_HIPRTC_LIBRARY",
        "ROCM_PATH",
        "VIRTUAL_ENV",
        "CONDA_PREFIX",
    ]:
        monkeypatch.delenv(name, raising=False)
    # Without devices the simulator fails to start, and the warning then names its file.
    monkeypatch.delenv("DS4_SIM_DEVICES", raising=False)

    def install(name):
        folder = tmp_path / name
        folder.mkdir(parents=True)
        (folder / "libamdhip64.so.7").symlink_to(SIMULATOR)
        source = "".join(f"void hiprtc{function}() {{}}" for function in HIPRTC_FUNCTIONS)
        build = [CLANG, "-x", "c", "-shared", "-fPIC", "-", "-o", folder / "libhiprtc.so.7"]
        subprocess.run(build, input=source, text=True, check=True)
        return folder

    return install


def assert_found_in(folder):
    assert f"('{folder}/libamdhip64.so.7')" in run("ds4-compile", "--list-devices").stderr
    assert run("ds4-hiprtc", "--library").stdout == f"{folder}/libhiprtc.so.7\n"


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX"])
def test_an_active_environment_comes_between_rocm_path_and_the_system(
    install, tmp_path, monkeypatch, variable
):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(install("system")))
    monkeypatch.setenv(variable, str(tmp_path / "my [env]"))
    assert_found_in(tmp_path / "system")
    assert_found_in(install(f"my [env]/{PIP_FOLDER}"))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "chosen"))
    assert_found_in(install("chosen/lib"))


def test_the_users_own_packages_come_after_the_system(install, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    # A ROCm that this machine really has comes first, and is then all that can be checked.
    is_installed = run("ds4-hiprtc", "--library", status=None).returncode == 0
    folder = install(f".local/{PIP_FOLDER}")
    if not is_installed:
        assert_found_in(folder)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(install("system")))
    assert_found_in(tmp_path / "system")
