"""Writes the files in which Linux describes a machine's AMD GPUs, under a folder of our own."""

from dataclasses import dataclass
from pathlib import Path

GIB = 1 << 30
FIRST_GPU_ID = 1000  # This is kFirstGpuId in Memory.h.
FIRST_RENDER_MINOR = 128
FIRST_SIMD_ID = 1 << 31
# These are flags of linux/kfd_sysfs.h.
AQL_DOORBELLS, SRAM_ECC = 0x2000, 0x4000000


@dataclass
class Gpu:
    """A GPU, with the sizes that the driver reports for it in bytes."""

    target: str
    integrated: bool = False
    vram: int = 16 * GIB  # a card's memory, or an integrated GPU's BIOS carve-out
    vram_used: int = 0
    gtt: int = 8 * GIB  # the system memory that the GPU may map
    pool: int | None = None  # what the compute driver allocates from, if that is not `vram`

    @property
    def pool_size(self) -> int:
        return self.pool or self.vram


def write(path: Path, text: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")


def write_properties(folder: Path, **properties: object) -> None:
    write(folder / "properties", "\n".join(f"{name} {value}" for name, value in properties.items()))


def write_links(folder: Path, node: int, others: list[int], weight: int) -> None:
    pcie, enabled = 2, 1
    for index, other in enumerate(others):
        write_properties(
            folder / str(index),
            type=pcie,
            node_from=node,
            node_to=other,
            weight=weight,
            flags=enabled,
        )


def write_cpu_node(folder: Path, gpu_nodes: list[int]) -> None:
    write(folder / "gpu_id", 0)
    write_properties(
        folder,
        cpu_cores_count=1,
        simd_count=0,
        mem_banks_count=1,
        caches_count=0,
        io_links_count=len(gpu_nodes),
        cpu_core_id_base=0,
    )
    write_properties(folder / "mem_banks/0", heap_type=0, size_in_bytes=64 * GIB)
    write_links(folder / "io_links", 0, gpu_nodes, weight=20)


def write_gpu_node(folder: Path, node: int, gpu: Gpu, peers: list[int]) -> None:
    """Every GPU has 40 compute units and the same caches, since ds4 reads none of that from HIP."""
    major, minor, stepping = int(gpu.target[3:-2]), int(gpu.target[-2]), int(gpu.target[-1], 16)
    is_gfx9 = major == 9
    simds_per_unit = 4 if is_gfx9 else 2
    write(folder / "gpu_id", FIRST_GPU_ID + node - 1)
    write_properties(
        folder,
        gfx_target_version=major * 10000 + minor * 100 + stepping,
        vendor_id=0x1002,
        device_id=0x7FFF,
        domain=0,
        location_id=node << 8,
        drm_render_minor=FIRST_RENDER_MINOR + node - 1,
        capability=AQL_DOORBELLS | (SRAM_ECC if is_gfx9 else 0),
        cpu_cores_count=0,
        simd_count=40 * simds_per_unit,
        simd_per_cu=simds_per_unit,
        simd_id_base=FIRST_SIMD_ID,
        array_count=4,
        simd_arrays_per_engine=2,
        cu_per_simd_array=10,
        num_xcc=1,
        wave_front_size=64 if is_gfx9 else 32,
        max_waves_per_simd=8 if is_gfx9 else 16,
        max_slots_scratch_cu=32,
        lds_size_in_kb=64,
        max_engine_clk_fcompute=2500,
        num_cp_queues=8,
        num_sdma_engines=2,
        num_sdma_queues_per_engine=6,
        fw_version=1000,
        sdma_fw_version=200,
        mem_banks_count=1,
        caches_count=2,
        io_links_count=1,
        p2p_links_count=len(peers),
    )
    # Heap type 1 is memory that the host can reach, as with a resizable BAR.
    write_properties(folder / "mem_banks/0", heap_type=1, size_in_bytes=gpu.pool_size, width=256)
    for index, kibibytes in enumerate([32, 2048]):
        write_properties(
            folder / f"caches/{index}",
            processor_id_low=FIRST_SIMD_ID,
            level=index + 1,
            size=kibibytes,
            cache_line_size=128,
            type=9,  # a GPU's data cache
            sibling_map="1,0",
        )
    write_links(folder / "io_links", node, [0], weight=20)
    write_links(folder / "p2p_links", node, peers, weight=40)


def write_topology(root: Path, gpus: list[Gpu], peer_links: bool) -> None:
    """Node 0 is the CPU. The GPU of node N is on PCI bus N."""
    topology = root / "sys/devices/virtual/kfd/kfd/topology"
    write(topology / "generation_id", 1)
    write(topology / "system_properties", "platform_oem 0\nplatform_id 0\nplatform_rev 2")
    (root / "sys/class").mkdir()
    (root / "sys/class/kfd").symlink_to("../devices/virtual/kfd")
    (root / "dev/dri").mkdir(parents=True)
    (root / "dev/kfd").symlink_to("/dev/zero")

    nodes = dict(enumerate(gpus, 1))
    write_cpu_node(topology / "nodes/0", list(nodes))
    for node, gpu in nodes.items():
        peers = [other for other in nodes if peer_links and other != node]
        write_gpu_node(topology / f"nodes/{node}", node, gpu, peers)
        figures = {"vram_total": gpu.vram, "vram_used": gpu.vram_used, "gtt_total": gpu.gtt}
        for name, value in (figures | {"gtt_used": 0}).items():
            write(root / f"sys/bus/pci/devices/0000:{node:02x}:00.0/mem_info_{name}", value)
        render_node = root / f"dev/dri/renderD{FIRST_RENDER_MINOR + node - 1}"
        render_node.symlink_to("/dev/zero")
        if gpu.integrated:
            render_node.with_suffix(".integrated").touch()
