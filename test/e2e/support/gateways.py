"""Starts a server of several models, and looks at its models and their processes."""

from contextlib import suppress
from pathlib import Path

from support.serving import Server, wait_for

# With these sizes, what fits does not depend on the memory of the machine that runs the tests.
LITTLE_MEMORY = ("--cache-ram", 64, "--request-memory", 16)


class Gateway(Server):
    def __init__(self, *arguments, **options):
        super().__init__(*LITTLE_MEMORY, *arguments, **options)

    def models(self, query="", **options):
        return {m["id"]: m for m in self.request(f"/v1/models{query}", **options)["data"]}

    def states(self):
        return {name: model["status"]["value"] for name, model in self.models().items()}

    def loaded(self):
        return {name for name, state in self.states().items() if state == "loaded"}

    def wait_for_state(self, name, state):
        wait_for(lambda: self.states()[name] == state)

    def children(self):
        """Returns the ids of the models' processes."""
        found = set()
        for status in Path("/proc").glob("[0-9]*/status"):
            with suppress(OSError):
                if f"\nPPid:\t{self.process.pid}\n" in status.read_text():
                    found.add(int(status.parent.name))
        return found


def link_models(folder, **files):
    """Makes a folder for --models-dir, in which each file has its keyword as its name."""
    folder.mkdir(exist_ok=True)
    for name, file in files.items():
        (folder / f"{name}{file.suffix}").symlink_to(file)
    return folder


def write_preset(folder, text):
    path = folder / "models.ini"
    path.write_text(text)
    return path
