"""What is installed works away from the checkout, and in a chroot that has no LLVM."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.harness import BUILD, ONE_ISA, ROOT, SMALL_CHUNKS, relative_errors, run


def output_of(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, **options)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout.decode(errors="backslashreplace")


def install(folder, *components):
    """Installs elsewhere and moves the result, since users unpack an archive anywhere."""
    first = folder.with_name("first")
    for component in components:
        output_of("cmake", "--install", BUILD, "--prefix", first, "--component", component)
    return first.rename(folder)


@pytest.mark.parametrize("finder", ["cmake", "pkg-config"])
def test_the_example_builds_against_the_installed_library(workspace, tmp_path, finder):
    prefix = install(tmp_path / "prefix", "runtime")
    examples = prefix / "share/doc/ds4/examples"
    if finder == "cmake":
        output_of("cmake", "-S", examples, "-B", tmp_path, "-G", "Ninja", f"-Dds4_ROOT={prefix}")
        output_of("cmake", "--build", tmp_path)
    else:
        (description,) = prefix.rglob("ds4.pc")
        flags = output_of("pkg-config", "--cflags", "--libs", description).split()
        flags += [
            "-std=c99",
            "-pedantic",
            "-Wall",
            "-Werror",
            f"-Wl,-rpath,{description.parents[1]}",
        ]
        output_of("cc", examples / "ask.c", *flags, "-o", tmp_path / "ask")
    artifact = workspace.artifact("llama.gguf", *SMALL_CHUNKS, device="cpu")
    expected = run("ds4-run", artifact, "-p", "Why?", "-n", 64, "--temp", 0).stdout
    assert len(expected) > 20
    assert output_of(tmp_path / "ask", artifact, "Why?") == expected


def test_a_debian_package_installs_under_usr(tmp_path):
    settings = ["-D", "CPACK_COMPONENTS_ALL=runtime", "-D", "CPACK_DEBIAN_PACKAGE_SHLIBDEPS=OFF"]
    output_of(
        "cpack", "--config", BUILD / "CPackConfig.cmake", "-G", "DEB", *settings, cwd=tmp_path
    )
    (package,) = tmp_path.glob("*.deb")
    output_of("cmake", "-E", "tar", "x", package, cwd=tmp_path)
    listing = output_of("cmake", "-E", "tar", "t", tmp_path / "data.tar.gz")
    unit = "./usr/lib/systemd/system/ds4-server.service"
    assert {"./usr/bin/ds4-run", "./usr/bin/ds4-tune", unit} <= set(listing.split())
    for library in ["libjs-highlight.js", "libjs-markdown-it"]:
        assert f"./usr/lib/ds4/licenses/{library}" in listing.split()


def make_root(root, *libraries):
    """Makes a chroot with only libstdc++ and these libraries. Returns a runner of tools in it."""
    if subprocess.run(["unshare", "--mount", "true"]).returncode != 0:
        pytest.skip("making a root needs root")
    for name in ["libstdc++.so.6", "libdl.so.2", *libraries]:
        path = os.path.normpath(output_of("cc", f"-print-file-name={name}").strip())
        for file in [path, *re.findall(r"/\S+", output_of("ldd", path))]:
            (root / file[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, root / file[1:])
    for folder in ["dev", "opt", "proc", "tmp"]:
        (root / folder).mkdir()

    def inside(tool, *arguments):
        script = (
            'mount --rbind /dev "$0/dev" && mount --rbind /proc "$0/proc" && exec chroot "$0" "$@"'
        )
        command = ["unshare", "--mount", "sh", "-c", script, root, f"/opt/ds4/bin/{tool}"]
        return output_of(*command, *arguments, env={"PATH": os.environ["PATH"], "HOME": "/tmp"})

    return inside


def assert_runs_right(root, inside, case):
    (root / "ids.txt").write_text(" ".join(map(str, case.tokens)))
    flags = ("--tokens", "/ids.txt", "--dump-logits", "/logits.npy", "--weights", "/model.gguf")
    inside("ds4-run", "/model.ds4bin", *flags)
    assert relative_errors(np.load(root / "logits.npy"), case.logits).max() <= 1e-4


def test_the_runtime_alone_runs_an_artifact_made_elsewhere(workspace, tmp_path):
    inside, case = make_root(tmp_path), workspace.case("small.gguf")
    prefix = install(tmp_path / "opt/ds4", "runtime", "runtime-bundle")
    assert not [path for path in prefix.rglob("*.so*") if re.search("LLVM|MLIR|mpi", path.name)]
    shutil.copy(case.path, tmp_path / "model.gguf")
    artifact = workspace.artifact("small.gguf", *SMALL_CHUNKS, precision="exact", device="cpu")
    shutil.copy(artifact, tmp_path / "model.ds4bin")
    assert_runs_right(tmp_path, inside, case)


def test_the_compiler_brings_its_own_llvm(workspace, tmp_path):
    inside, case = make_root(tmp_path, "libcurl.so.4"), workspace.case("small.gguf")
    install(tmp_path / "opt/ds4", "runtime", "runtime-bundle", "compiler", "compiler-bundle")
    shutil.copy(case.path, tmp_path / "model.gguf")
    flags = ("--device", "cpu", "--target", "gfx1151", "--precision", "exact", "-ub", 8, *ONE_ISA)
    assert "gfx1151" in inside("ds4-compile", "/model.gguf", "-o", "/model.ds4bin", *flags)
    assert_runs_right(tmp_path, inside, case)
    assert "ds4-opt " in inside("ds4-opt", "--version")


def test_a_missing_llvm_is_named_with_what_to_install(tmp_path):
    variables = {"DS4_LLVM_DIR": str(tmp_path), "DS4_BUILD_DIR": str(tmp_path / "build")}
    command = [ROOT / "scripts/build"]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 1
    assert re.search("error: found no LLVM 22.* mlir-devel", result.stderr)
    assert not Path(variables["DS4_BUILD_DIR"]).exists()
