# ruff: noqa: F821 (lit supplies `config` and `lit_config`)
"""ds4-opt and FileCheck come from PATH, or from lit's --path."""

import tempfile
from pathlib import Path

import lit.formats

config.name = "ds4"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = lit_config.params.get("output") or tempfile.mkdtemp(prefix="ds4-lit-")
