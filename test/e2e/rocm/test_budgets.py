"""The budgets that ds4 finds through the real HIP and the driver's files can be allocated."""

import re
from dataclasses import replace

import pytest

from kfd.topology import GIB, Gpu
from models.model_files import write_gguf
from models.tiny_models import MODELS
from support.harness import SMALL_CHUNKS, inspect, refusal, run
from support.logits import generate
from support.rocm import assert_the_cpu_agrees

MIB = 1 << 20
RESERVE = 512 * MIB
# HIP knows that this one is integrated only from the driver. ds4 knows a gfx1151 by its name too.
LAPTOP = Gpu("gfx1103", integrated=True)
HALO = Gpu("gfx1151", integrated=True)


def test_each_gpu_gets_the_pool_that_its_kernel_allocates_from(machine):
    """The pools in system memory are small, so that the host's free memory does not bound them."""
    gpus = {
        # A card's GTT does not count.
        "15.00 GiB": Gpu("gfx1201", vram=16 * GIB, vram_used=GIB // 2, gtt=64 * GIB),
        # The oldest kernels serve the carve-out, the next the GTT, and the newest the larger.
        "3.50 GiB": replace(LAPTOP, vram=4 * GIB, gtt=62 * GIB),
        "1.00 GiB": replace(HALO, vram=96 * GIB, gtt=3 * GIB // 2, pool=3 * GIB // 2),
        "95.50 GiB": replace(HALO, vram=96 * GIB, gtt=15 * GIB),
        "1.50 GiB": replace(LAPTOP, vram=GIB // 2, gtt=2 * GIB, pool=2 * GIB),
    }
    with machine(*gpus.values()):
        result = run("ds4-compile", "--list-devices")
    rows = re.findall(r"^(\d) +(gfx\w+) +(.*?) +([\d.]+ GiB)$", result.stdout, re.M)
    assert [(target, budget) for _, target, _, budget in rows] == [
        (gpu.target, budget) for budget, gpu in gpus.items()
    ]
    assert [number for number, _, text, _ in rows if "CPU's memory" in text] == ["2", "4"]
    assert re.findall(r"GPU (\d) .*ttm\.pages_limit", result.stderr) == ["1", "2"]


@pytest.fixture
def long_model(workspace):
    """Gives a model whose context can fill any budget here."""
    trained = {"llama.context_length": 1 << 22}
    return workspace.once("endless.gguf", lambda path: write_gguf(MODELS["small"], path, trained))


def test_a_plan_that_fills_a_card_loads(workspace, machine, long_model, tmp_path):
    """The reserve must hold all that ROCm allocates for itself."""
    artifact, prompt = tmp_path / "model.ds4bin", MODELS["small"].tokens[:3]
    with machine(Gpu("gfx1201", vram=RESERVE + 64 * MIB)):
        run("ds4-compile", long_model, "-o", artifact, *SMALL_CHUNKS)
        reply = generate(workspace, artifact, prompt, 2, "--temp", 0)
    (device,) = inspect(artifact)["devices"]
    assert 60 * MIB < device["total_bytes"] <= 64 * MIB
    assert_the_cpu_agrees(workspace, workspace.case("small.gguf").path, prompt, reply)


def test_memory_that_the_files_promise_and_the_driver_refuses(workspace, machine, long_model):
    artifact = workspace.compile(long_model, *SMALL_CHUNKS, "--ctx", 1 << 22, device="gfx1201")
    needed = inspect(artifact)["devices"][0]["total_bytes"]
    with machine(Gpu("gfx1201", vram=needed * 3 // 2, pool=needed * 9 // 10)):
        message = refusal("ds4-run", artifact, "-p", "a")
    assert "out of memory" in message
