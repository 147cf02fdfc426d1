#!/usr/bin/env python3
"""Writes docs/reference from the definitions of the dialects and the passes."""

import argparse
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGES = {
    "graph.md": ["dialects/graph/GraphOps.td", "-gen-dialect-doc", "-dialect=ds4"],
    "plan.md": ["dialects/plan/PlanOps.td", "-gen-dialect-doc", "-dialect=plan"],
    "passes.md": ["compiler/passes/Passes.td", "-gen-pass-doc"],
}


def page(llvm: Path, arguments: list[str]) -> str:
    command = [str(llvm / "bin/mlir-tblgen"), f"-I{llvm}/include", "-I.", *arguments]
    text = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    lines = [line.rstrip() for line in text.splitlines()[1:] if line != "[TOC]"]
    title = "# Passes\n\n" if "-gen-pass-doc" in arguments else ""
    origin = f"<!-- scripts/{Path(__file__).name} writes this from {arguments[0]}. -->\n"
    return origin + title + "\n".join(lines).strip() + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llvm", type=Path, default=Path("/usr/lib/llvm-22"), help="its prefix")
    parser.add_argument("--check", action="store_true", help="only fail if a page is out of date")
    options = parser.parse_args()
    for name, arguments in PAGES.items():
        path, text = ROOT / "docs/reference" / name, page(options.llvm, arguments)
        if not options.check:
            path.write_text(text)
        elif path.read_text() != text:
            sys.exit(f"error: docs/reference/{name} is out of date; run scripts/{parser.prog}")


if __name__ == "__main__":
    main()
