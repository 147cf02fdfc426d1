"""Toolchains that are missing or crash, and the cache of code objects."""

import re
import subprocess

import pytest

from support.amd import CLANG
from support.harness import SMALL_CHUNKS, refusal, run

CRASHING_HIPRTC = """
#include <signal.h>
int hiprtcCreateProgram() { return 0; }
int hiprtcCompileProgram() { return raise(SIGSEGV); }
void hiprtcGetProgramLogSize() {}
void hiprtcGetProgramLog() {}
void hiprtcGetCodeSize() {}
void hiprtcGetCode() {}
"""


@pytest.fixture
def command(workspace, tmp_path):
    model = workspace.case("small.gguf").path
    return (
        "ds4-compile",
        model,
        "-o",
        tmp_path / "out.ds4bin",
        "--device",
        "gfx1151",
        *SMALL_CHUNKS,
    )


@pytest.fixture
def crashing_hiprtc(tmp_path, monkeypatch):
    library = tmp_path / "libhiprtc.so"
    build = [CLANG, "-x", "c", "-shared", "-fPIC", "-", "-o", library]
    subprocess.run(build, input=CRASHING_HIPRTC, text=True, check=True)
    monkeypatch.setenv("DS4_HIPRTC_LIBRARY", str(library))


def use_clang(monkeypatch, tmp_path, compiling):
    """Puts in a clang that gives the real one's version, and otherwise runs `compiling`."""
    script = tmp_path / "clang"
    script.write_text(f'#!/bin/sh\n[ "$1" = --version ] && exec {CLANG} --version\n{compiling}\n')
    script.chmod(0o755)
    monkeypatch.setenv("DS4_CLANG", str(script))


def toolchain_of(artifact):
    return re.search(r"^gfx1151 +(clang|hiprtc) ", run("ds4-inspect", artifact).stdout, re.M)[1]


@pytest.mark.usefixtures("crashing_hiprtc")
def test_clang_is_the_default_where_both_are_installed(command, tmp_path):
    assert "hiprtc" not in run(*command).stderr
    assert toolchain_of(tmp_path / "out.ds4bin") == "clang"


@pytest.mark.usefixtures("crashing_hiprtc")
def test_hiprtc_stands_in_for_a_missing_clang(command, tmp_path, monkeypatch):
    monkeypatch.setenv("DS4_CLANG", str(tmp_path / "absent"))
    notices = run(*command, status=1).stderr
    assert notices.count("using hiprtc instead") == notices.count("error: hiprtc crashed") == 1
    assert refusal(*command, "--toolchain", "clang").startswith("kernels need clang 22")


@pytest.mark.usefixtures("crashing_hiprtc")
def test_a_crash_of_the_chosen_toolchain_is_an_error(command, tmp_path):
    message = refusal(*command, "--toolchain", "hiprtc")
    assert "crashed" in message
    assert "--toolchain clang" in message
    assert not (tmp_path / "out.ds4bin").exists()


def test_a_missing_toolchain_says_how_to_name_one(command, tmp_path, monkeypatch):
    monkeypatch.setenv("DS4_HIPRTC_LIBRARY", str(tmp_path / "absent"))
    monkeypatch.setenv("DS4_CLANG", str(tmp_path / "absent"))
    assert "DS4_HIPRTC_LIBRARY" in refusal(*command, "--toolchain", "hiprtc")
    assert "DS4_CLANG" in refusal(*command, "--toolchain", "clang")
    assert "DS4_CLANG" in refusal(*command)


def test_a_crash_of_clang_is_an_error(command, tmp_path, monkeypatch):
    use_clang(monkeypatch, tmp_path, "kill -SEGV $$")
    result = run(*command, "--toolchain", "clang", status=1, cache=tmp_path)
    assert result.stderr.count("error: clang crashed with signal 11") == 1


def test_the_cache_serves_another_context_and_mends_damage(command, tmp_path, monkeypatch):
    command, calls = (*command, "--toolchain", "clang"), tmp_path / "calls"
    use_clang(monkeypatch, tmp_path, f'echo >> {calls}\nexec {CLANG} "$@"')
    run(*command, "-np", 3, cache=tmp_path)
    intact = (tmp_path / "out.ds4bin").read_bytes()
    calls.unlink()

    run(*command, "--ctx", 100, "-np", 4, cache=tmp_path)
    assert not calls.exists()

    cut, flipped, *_ = (tmp_path / "ds4/kernels").iterdir()
    cut.write_bytes(cut.read_bytes()[:9])
    flipped.write_bytes(b"?" + flipped.read_bytes()[1:])
    run(*command, "-np", 3, cache=tmp_path)
    assert calls.read_text() == "\n\n"
    assert (tmp_path / "out.ds4bin").read_bytes() == intact


def test_no_comment_reaches_the_key_of_the_cache(command, tmp_path, monkeypatch):
    """The key is the source that clang gets, so rewording a comment compiles nothing again."""
    copies = tmp_path / "sources"
    copies.mkdir()
    copy_source = f"for word; do case $word in *.hip) cp $word {copies}/$$ ;; esac; done"
    use_clang(monkeypatch, tmp_path, f"{copy_source}\nexit 1")
    run(*command, "--toolchain", "clang", status=1, cache=tmp_path)
    sources = [path.read_text() for path in copies.iterdir()]
    assert sources
    for source in sources:
        assert "DS4_KERNEL(" in source
        assert "//" not in source
