"""Writes a folder whose `bin` runs ds4's tools on a real ROCm, over the stand-in for its driver."""

import argparse
import shlex
import shutil
from pathlib import Path

from kfd.topology import Gpu, write_topology

LOADER = "ld-linux-x86-64.so.2"


def hip_library(prefix: Path) -> Path:
    """Returns the file of the HIP library in a ROCm prefix. Its name ends in HIP's version."""
    return min(prefix.glob("lib/**/libamdhip64.so.*")).resolve()


def write_machine(
    folder: Path, build: Path, prefix: Path, gpus: list[Gpu], peer_links: bool = True
) -> None:
    write_topology(folder, gpus, peer_links)
    hip = hip_library(prefix)
    settings = {
        "DS4_HIP_LIBRARY": hip,
        "DS4_HIPRTC_LIBRARY": hip.with_name(hip.name.replace("amdhip64", "hiprtc")),
        "DS4_KFD_ROOT": folder,
        "DS4_KFD_SIMULATOR": build / "lib/libds4-hipsim.so",
        "DS4_SIM_DEVICES": ",".join(f"{gpu.target}:{gpu.pool_size}B" for gpu in gpus),
    }
    # A ROCm may need a newer C++ library than the system's, or even a newer C library and so its
    # own loader. Given to the loader, these choices do not reach child processes such as clang.
    has_loader = (hip.parent / LOADER).exists()
    preloads = [*hip.parent.glob("libstdc++.so.6"), build / "test/lib/libds4-kfd.so"]
    options = ["--preload", ":".join(map(str, preloads))]
    options += ["--library-path", str(hip.parent)] if has_loader else []
    # The tools seek each other beside the running executable, which is now the loader.
    (folder / "bin").mkdir()
    loader = shutil.copy((hip.parent if has_loader else Path("/lib64")) / LOADER, folder / "bin")
    for tool in [*build.glob("bin/*"), *build.glob("test/bin/*-check")]:
        command = ["env", *(f"{name}={value}" for name, value in settings.items())]
        command += [str(loader), *options, str(tool)]
        script = folder / "bin" / tool.name
        script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        script.chmod(0o755)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m kfd.machine", description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder to create")
    parser.add_argument("targets", nargs="+", help="the target of each GPU, such as gfx1201")
    parser.add_argument("--rocm", type=Path, required=True, help="the prefix of a ROCm")
    parser.add_argument("--build", type=Path, default="build", help="ds4's build folder")
    parser.add_argument("--integrated", action="store_true", help="make the GPUs integrated")
    flags = parser.parse_args()
    gpus = [Gpu(target, flags.integrated) for target in flags.targets]
    flags.folder.mkdir()
    write_machine(flags.folder.resolve(), flags.build.resolve(), flags.rocm.resolve(), gpus)


if __name__ == "__main__":
    main()
