"""Follows a Containerfile without a container engine, in chroots that debootstrap makes."""

import json
import os
import re
import shlex
import shutil
import subprocess
from fnmatch import fnmatch
from pathlib import Path
from string import Template

DEBIAN = "docker.io/library/debian:12-slim"
MIRROR = "http://deb.debian.org"


def make_debian(root):
    """Makes what the image DEBIAN holds, with this machine's means of reaching the mirror."""
    command = ["debootstrap", "--variant=minbase", "bookworm", root, f"{MIRROR}/debian"]
    # The namespace keeps debootstrap's mounts from outliving it.
    subprocess.run(["unshare", "--mount", *command], check=True, stdout=subprocess.DEVNULL)
    with (root / "etc/apt/sources.list").open("a") as sources:
        sources.write(f"deb {MIRROR}/debian-security bookworm-security main\n")
    dump = ["apt-config", "dump", "Acquire"]
    (root / "etc/apt/apt.conf.d/99host").write_bytes(subprocess.check_output(dump))
    (root / "etc/dpkg/dpkg.cfg.d/no-sync").write_text("force-unsafe-io\n")
    # As in the image, no package may start a service.
    (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
    (root / "usr/sbin/policy-rc.d").chmod(0o755)
    for name in ["hosts", "resolv.conf"]:
        shutil.copy(f"/etc/{name}", root / "etc")


def match_host_headers(root):
    """Makes apt leave this machine's headers of libc in `root`, so that its ccache has hits."""
    listed = subprocess.check_output(["dpkg", "-L", "libc6-dev", "linux-libc-dev"], text=True)
    headers = [name for name in listed.splitlines() if re.fullmatch(r"/usr/include/.*\.h", name)]
    subprocess.run(["tar", "-cPf", root / "headers.tar", *headers], check=True)
    hook = 'DPkg::Post-Invoke {"test ! -e /usr/include/stdio.h || tar -xPf /headers.tar";};\n'
    (root / "etc/apt/apt.conf.d/99headers").write_text(hook)


class Image:
    """A root, with the variables, the folder and the entry point that its steps have set."""

    def __init__(self, root):
        self.root, self.folder, self.entry_point = root, "/", []
        self.variables = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"}
        # The locale is part of ccache's keys.
        self.variables |= {n: v for n, v in os.environ.items() if n.startswith(("LANG", "LC_"))}

    def path(self, name):
        return self.root / os.path.join(self.folder, name).lstrip("/")

    def command(self, *words, mounts=(), read_only=False, user="0:0"):
        """Returns a command that runs `words` inside. `mounts` maps its folders to ours."""
        steps = []
        if read_only:
            steps += [["mount", "--bind", "-o", "ro", self.root, self.root]]
        for target, source in ({"/dev": "/dev", "/proc": "/proc"} | dict(mounts)).items():
            self.path(target).mkdir(parents=True, exist_ok=True)
            steps += [["mount", "--rbind", source, self.path(target)]]
        variables = [f"{name}={value}" for name, value in self.variables.items()]
        inside = ["env", "-i", "-C", self.folder, *variables, *words]
        steps += [["exec", "chroot", f"--userspec={user}", self.root, *inside]]
        script = " && ".join(shlex.join(map(str, step)) for step in steps)
        return ["unshare", "--mount", "sh", "-c", script]


def copy_context(context, target):
    patterns = (context / ".dockerignore").read_text().split()

    def ignored(folder, names):
        is_top = Path(folder) == context
        return [name for name in names if is_top and any(fnmatch(name, p) for p in patterns)]

    shutil.copytree(context, target, symlinks=True, ignore=ignored, dirs_exist_ok=True)


def build_image(text, context, folder, arguments, caches):
    """Runs the steps in `text`, and returns the last Image. `caches` has each cache mount."""
    make_debian(folder / "debian")
    match_host_headers(folder / "debian")
    stages, image = {}, None
    for line in re.sub(r"(?m)^#.*\n|\\\n", "", text).splitlines():
        match line.split(maxsplit=1):
            case [] | ["EXPOSE" | "VOLUME", _]:
                pass
            case ["ARG", setting]:
                name, usual = setting.split("=")
                arguments = {name: usual} | arguments
                if image:
                    image.variables[name] = arguments[name]
            case ["FROM", rest]:
                base, _, name = Template(rest).substitute(arguments).partition(" AS ")
                assert base == DEBIAN
                image = stages[name] = Image(folder / f"stage{len(stages)}")
                subprocess.run(["cp", "-a", folder / "debian", image.root], check=True)
            case ["WORKDIR", path]:
                image.folder = path
                image.path(".").mkdir(parents=True, exist_ok=True)
            case ["COPY", ". ."]:
                copy_context(context, image.path("."))
            case ["COPY", rest]:
                stage, source, target = rest.removeprefix("--from=").split()
                shutil.copytree(stages[stage].path(source), image.path(target), symlinks=True)
            case ["RUN", rest]:
                target, script = re.match(
                    r"(?:--mount=type=cache,target=(\S+))?(.*)", rest
                ).groups()
                mounts = {target: caches[target]} if target else {}
                subprocess.run(image.command("sh", "-c", script, mounts=mounts), check=True)
            case ["ENV", rest]:
                settings = Template(rest).substitute(image.variables).split()
                image.variables |= dict(setting.split("=") for setting in settings)
            case ["ENTRYPOINT", words]:
                image.entry_point = json.loads(words)
            case _:
                raise NotImplementedError(line)
    return image
