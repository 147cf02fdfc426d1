"""Runs each test on the real HIP of ROCm 6 and of ROCm 7, over the stand-in for the driver."""

from contextlib import contextmanager

import pytest

from kfd.machine import write_machine
from support import harness, serving
from support.rocm import KNOWN_VERSIONS, prefix_of, version_of


@pytest.fixture(params=[6, 7], ids="rocm{}".format)
def rocm(request):
    """Gives the prefix of a release."""
    prefix = prefix_of(request.param)
    if version_of(prefix) not in KNOWN_VERSIONS:
        reason = f"the stand-in was not written for HIP {version_of(prefix)}"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=False))
    return prefix


@pytest.fixture
def machine(rocm, tmp_path_factory):
    """Gives a context in which the tools run on a machine with the given GPUs."""

    @contextmanager
    def machine(*gpus, rocm=rocm, **options):
        folder = tmp_path_factory.mktemp("machine")
        write_machine(folder, harness.BUILD, rocm, list(gpus), **options)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(harness, "BUILD", folder)
            patch.setattr(serving, "PROGRAM", folder / "bin/ds4-server")
            yield

    return machine
