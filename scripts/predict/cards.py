"""The nominal rates of the GPUs for which speed is predicted, from their makers' specifications."""

from typing import NamedTuple

# A unit has this many SIMDs, on every GPU here.
SIMDS = 4


class Card(NamedTuple):
    name: str
    gibibytes: int
    units: int  # compute units, workgroup processors on RDNA, or multiprocessors on NVIDIA
    wave: int
    simd_lanes: int  # the lanes of a SIMD that start an instruction in each cycle
    gigahertz: float
    gigabytes_per_second: float
    matrix_multiplies: int  # the f16 multiplications of a SIMD's matrix unit in each cycle, or 0
    lds_bytes: int  # the bytes that a unit's LDS moves in each cycle
    launch_microseconds: float  # the cost of an empty launch in a graph

    @property
    def lanes(self) -> int:
        return self.units * SIMDS * self.simd_lanes

    @property
    def simd_cycles_per_second(self) -> float:
        return self.units * SIMDS * self.gigahertz * 1e9


# Users have reported the cost of a launch for gfx1151, gfx1201 and gfx1100. The other AMD GPUs are
# given the slowest of those figures, and NVIDIA's the fastest.
CARDS = {
    "gfx906": Card("MI50", 32, 60, 64, 16, 1.725, 1024, 0, 128, 2.8),
    "gfx1031": Card("RX 6700 XT", 12, 20, 32, 32, 2.581, 384, 0, 256, 2.8),
    "gfx1151": Card("Strix Halo", 120, 20, 32, 32, 2.9, 256, 128, 256, 1.75),
    "gfx1201": Card("R9700", 32, 32, 32, 32, 2.92, 640, 256, 256, 2.15),
    "gfx942": Card("MI300X", 192, 304, 64, 16, 2.1, 5300, 256, 128, 2.8),
    "sm_90": Card("H100", 80, 132, 32, 32, 1.83, 3350, 512, 128, 1.75),
}
AMD_TARGETS = [target for target in CARDS if target.startswith("gfx")]
