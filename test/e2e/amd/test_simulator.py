"""The simulator computes what the ISA says, and catches what it claims to (docs/simulator.md)."""

import ctypes
import json
import os
import re
import shutil
import subprocess
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest

from support.amd import CLANG, FAMILIES
from support.harness import SIMULATOR
from support.hip import PRELUDE, Hip, compile_hip

# These are values of hipError_t.
INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, INVALID_CONFIGURATION = 1, 2, 3, 9
NO_BINARY_FOR_GPU, NOT_READY, LAUNCH_FAILURE, CAPTURE_UNSUPPORTED = 209, 600, 719, 900


@pytest.fixture
def library(tmp_path):
    """Loads a copy of the simulator, so that each test has its own state."""
    return ctypes.CDLL(shutil.copy(SIMULATOR, tmp_path))


@pytest.fixture
def start(library, monkeypatch):
    def start(devices="gfx1151", fault=""):
        monkeypatch.setenv("DS4_SIM_DEVICES", devices)
        monkeypatch.setenv("DS4_SIM_FAULT", fault)
        return Hip(library, re.match(r"\w+", devices)[0])

    return start


def operand_types(case):
    """Returns the C types of the inputs a, b and c and the result d of a case from amd-lanes."""
    matrix = "wmma" in case["call"] or "mfma" in case["call"]
    types = {}
    for name in filter(case.__contains__, "abcd"):
        words, is_factor = len(case[name][0]), name in "ab"
        if "f16" in case["call"] or "fdot2" in case["call"]:
            element, count = ("_Float16", 2 * words) if is_factor else ("float", words)
        elif matrix and is_factor and "mfma" in case["call"]:
            element, count = "long", 1
        else:
            element, count = "int", words
        types[name] = element + f" __attribute__((ext_vector_type({count})))" * (count > 1)
    return types


@pytest.mark.parametrize("target", ["gfx1151", "gfx1201", "gfx942"])
def test_lane_vectors(start, target):
    if not os.environ.get("DS4_CONFORMANCE_DIR"):
        pytest.skip("DS4_CONFORMANCE_DIR is not set")
    files = sorted(Path(os.environ["DS4_CONFORMANCE_DIR"], "amd-lanes").glob("*.json"))
    everything = [case for file in files for case in json.loads(file.read_text())]
    assert {case["target"] for case in everything} == {"gfx1151", "gfx1201", "gfx942"}
    cases = [case for case in everything if case["target"] == target]
    source = ""
    for index, case in enumerate(cases):
        types = operand_types(case)
        parameters = ", ".join(f"T{index}{name} *all_{name}" for name in types)
        loads = "".join(f"auto {name} = all_{name}[THREAD];" for name in types if name != "d")
        source += "".join(f"using T{index}{name} = {type};" for name, type in types.items())
        source += f"KERNEL k{index}({parameters}) {{ {loads} all_d[THREAD] = {case['call']}; }}\n"
    hip = start(target)
    module = hip.load(source)
    for index, case in enumerate(cases):
        expected = np.array(case["d"], np.uint32)
        inputs = [hip.upload(np.array(case[name], np.uint32)) for name in "abc" if name in case]
        output = hip.allocate(expected.nbytes)
        assert (
            hip.run(hip.function(module, f"k{index}"), *inputs, output, threads=case["wave"]) == 0
        )
        np.testing.assert_array_equal(hip.download(output, expected.shape), expected, case["call"])


INTEGER_TYPES = ["u32", "int", "u64", "long", "unsigned short", "short", "signed char"]
INTEGER_EXPRESSIONS = [
    "a + b", "a - b", "a * b + c", "a / (b & 63 | 1)", "a % (b & 0x7fffff7e | 2)", "a & b | c",
    "a & ~b ^ c", "(a << (b & 7)) + c", "a >> (b & 15)", "a >> 3 & 31", "a < b ? c : 5",
    "a <= b", "a == b || b > c", "a < b ? a : b", "a > b ? a : b", "a & b | ~a & c",
    "__builtin_popcountl(a)", "__builtin_clzl(a | 1)", "__builtin_ctzl(a | 64)",
    "u64(u32(a)) * u32(b) >> 32", "long(int(a)) * int(b) + c", "bits(float(a))",
    "u32(a) > u32(b) ? u32(a) - u32(b) : 0", "bits(double(a))",
]  # fmt: skip
FLOAT_TYPES = ["float", "_Float16", "double"]
FLOAT_EXPRESSIONS = [
    "a + b", "a - b", "-a * b", "a / b", "a * T(0.5) + T(3.25)", "T(float(a))",
    "T(_Float16(float(a)))",
    "T(a < b)", "T(!(a >= b))", "a != b ? -c : c", "T(__builtin_isfinite(a))",
    "__builtin_elementwise_fma(a, b, c)", "__builtin_elementwise_abs(a) + b",
    "__builtin_elementwise_floor(a)", "__builtin_elementwise_trunc(a)",
    "__builtin_elementwise_roundeven(a)", "__builtin_elementwise_copysign(a, T(-1))",
    "a > T(-1000) && a < T(1000) ? T(int(a)) : T(0)",
]  # fmt: skip
ARITHMETIC = """
template <class T> INLINE u64 bits(T x) {
  u64 word = 0;
  __builtin_memcpy(&word, &x, sizeof x);
  return x != x ? 1 : word;
}
template <class T> INLINE T as(u64 word) {
  T x;
  __builtin_memcpy(&x, &word, sizeof x);
  return x;
}
INLINE void compute(const u64 *__restrict in, u64 *__restrict out) { BODY }
"""


@pytest.mark.parametrize("target", [*FAMILIES, "gfx950"])
def test_arithmetic_agrees_with_the_host(start, tmp_path, target):
    """Each expression runs with its operands in vector registers, and again in scalar ones."""
    cases = [(t, e) for t in INTEGER_TYPES for e in INTEGER_EXPRESSIONS]
    cases += [(t, f"bits<T>({e})") for t in FLOAT_TYPES for e in FLOAT_EXPRESSIONS]
    # This case is left out, since the CPU rounds an f16 multiply-add twice and a GPU only once.
    cases.remove(("_Float16", "bits<T>(__builtin_elementwise_fma(a, b, c))"))
    operands = "T a = as<T>(in[0]), b = as<T>(in[1]), c = as<T>(in[2]);"
    body = "".join(f"{{ using T = {t}; {operands} *out++ = {e}; }}\n" for t, e in cases)
    source = '#pragma clang diagnostic ignored "-Weverything"\n' + ARITHMETIC.replace("BODY", body)
    signature = "(const u64 *__restrict in, u64 *__restrict out)"
    call = f"{signature} {{ compute(in + 3 * ROW, out + {len(cases)} * ROW); }}"

    rng = np.random.default_rng(0)
    edges = [0, 1, 2**15, 0x7C00, 2**31, 2**31 - 1, 0x7F800000, 2**32 - 1, 2**63, 2**64 - 1]
    inputs = rng.integers(0, 2**64, (128, 3), np.uint64)
    inputs[:40] = rng.choice(np.array(edges, np.uint64), (40, 3))
    inputs[40:60] = rng.normal(0, 50, (20, 3)).view(np.uint64)
    inputs[60:80] = rng.normal(0, 50, (20, 3)).astype(np.float32).view(np.uint32)

    twin = f"{PRELUDE}#define INLINE inline\n{source}"
    twin += f'extern "C" void k{signature} {{ compute(in, out); }}'
    command = [CLANG, "-x", "c++", "-march=x86-64-v3", "-ffp-contract=off", "-fwrapv", "-shared"]
    command += ["-fPIC", "-", "-lm", "-o", tmp_path / "twin.so"]
    subprocess.run(command, input=twin.encode(), check=True)
    expected = np.empty((len(inputs), len(cases)), np.uint64)
    for operands, results in zip(inputs, expected, strict=True):
        ctypes.CDLL(tmp_path / "twin.so").k(operands.ctypes, results.ctypes)

    hip = start(target)
    module = hip.load(
        "#define INLINE __attribute__((device, always_inline)) inline\n"
        f"{source} KERNEL threads{call.replace('ROW', 'THREAD')}"
        f"KERNEL blocks{call.replace('ROW', 'BLOCK')}"
    )
    for axis in ("threads", "blocks"):
        output = hip.allocate(expected.nbytes)
        kernel = hip.function(module, axis)
        assert hip.run(kernel, hip.upload(inputs), output, **{axis: len(inputs)}) == 0
        actual = hip.download(output, expected.shape, np.uint64)
        wrong = {
            cases[i]: [hex(word) for word in (*inputs[row], actual[row, i], expected[row, i])]
            for row, i in np.argwhere(actual != expected)
        }
        assert not wrong, f"a, b, c, result and expectation across {axis}: {wrong}"


PRODUCTS = """
typedef _Float16 Halves __attribute__((ext_vector_type(4)));
typedef short Bfloats __attribute__((ext_vector_type(4)));
typedef float Sums __attribute__((ext_vector_type(4)));
#define MFMA(form, a, b, c) __builtin_amdgcn_mfma_f32_16x16x##form(a, b, Sums(c), 0, 0, 0)[0]
KERNEL k(const float *in, float *all) {
  float *out = all + 8 * THREAD, one = in[0], tiny = in[3];
  _Float16 normal = in[1], subnormal = in[2];
  Halves ones = _Float16(one), mixed = {normal, subnormal, subnormal, normal};
  out[0] = MFMA(16f16, mixed, ones, 0);
  out[1] = MFMA(16f16, ones, mixed, 0);
  out[2] = MFMA(16f16, ones, Halves(0), tiny);
  out[3] = __builtin_amdgcn_fdot2(mixed.xy, ones.xy, 0, false);
  out[4] = __builtin_amdgcn_fdot2(ones.xy, mixed.zw, 0, false);
  out[5] = MFMA(4f32, tiny, one, 0);
  out[6] = float(subnormal * ones.x) + float(subnormal) * one;
#ifdef __gfx908__
  out[7] = 16 * tiny;
#else
  out[7] = MFMA(16bf16_1k, Bfloats(__builtin_bit_cast(u32, tiny) >> 16), Bfloats(0x3f80), 0);
#endif
}
"""


@pytest.mark.parametrize("target", ["gfx908", "gfx90a", "gfx942"])
def test_only_the_16_bit_products_of_gfx90a_flush_subnormals(start, target):
    """The rule is that of MIOpen's page on the MI200, and PyTorch's note on numerical accuracy."""
    normal, subnormal, tiny = 2.0**-14, 2.0**-15, 2.0**-130
    kept = target != "gfx90a"
    pair = normal + kept * subnormal
    expected = [8 * pair, 8 * pair, kept * tiny, pair, pair, 4 * tiny, normal, kept * 16 * tiny]
    hip = start(target)
    inputs, output = hip.upload(np.float32([1, normal, subnormal, tiny])), hip.allocate(64 * 32)
    assert hip.run(hip.function(hip.load(PRODUCTS)), inputs, output, threads=64) == 0
    assert hip.download(output, (64, 8), np.float32).tolist() == [expected] * 64


EXCHANGE = "SHARED u32 s[128]; s[THREAD] = THREAD; {}; data[THREAD] = s[THREAD ^ 64];"
REUSE = EXCHANGE.format("BARRIER") + "{}; s[THREAD] = 7; BARRIER; data[THREAD] += s[THREAD ^ 1];"
COUNT = """SHARED u32 n; if (THREAD == 0) n = 0; BARRIER;
    __hip_atomic_fetch_add(&n, data[THREAD] + 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
    {}; data[THREAD] = *(volatile __attribute__((address_space(3))) u32 *)&n;"""
THROUGH_MEMORY = "data[THREAD] = THREAD; {0}; u32 x = data[THREAD ^ 64]; {0}; data[THREAD] = x;"
NO_BARRIER = "FENCE(__ATOMIC_SEQ_CST)"


@pytest.mark.parametrize("target", FAMILIES)
def test_correct_kernels_pass(start, target):
    hip, threads = start(target), np.arange(128)
    private = "volatile __attribute__((address_space(5))) u32 *"
    for body, expected in [
        (EXCHANGE.format("BARRIER"), threads ^ 64),
        (REUSE.format("BARRIER"), (threads ^ 64) + 7),
        (COUNT.format("BARRIER"), 128),
        (THROUGH_MEMORY.format("BARRIER"), threads ^ 64),
        (
            "static constexpr u32 t[] = {9, 4, 1, 6}; data[THREAD] = t[THREAD % 4];",
            [9, 4, 1, 6] * 32,
        ),
        (
            f"u32 a[64]; auto p = ({private})a; for (u32 i = 0; i < 64; ++i) p[i] = i * THREAD;"
            "data[THREAD] = p[THREAD / 2];",
            threads // 2 * threads,
        ),
        (
            "data[THREAD] = __builtin_amdgcn_workgroup_size_x() + __builtin_amdgcn_grid_size_x();",
            256,
        ),
    ]:
        data = hip.upload(np.zeros(128, np.uint32))
        assert hip.run(hip.kernel(body), data, threads=128) == 0
        np.testing.assert_array_equal(hip.download(data, 128), expected)


def test_blocks_may_write_neighbouring_bytes(start):
    hip = start()
    data = hip.allocate(4)
    assert hip.run(hip.kernel("((char *)data)[BLOCK] = BLOCK;"), data, blocks=4) == 0
    assert hip.download(data, 4, np.uint8).tolist() == [0, 1, 2, 3]


WMMA = """typedef _Float16 A __attribute__((ext_vector_type(16)));
    typedef float D __attribute__((ext_vector_type(8)));
    A a = _Float16(THREAD % {}); if (THREAD < {})
    data[THREAD] = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, a, D(0))[0];"""
MISTAKES = {
    "read past a buffer": ("data[0] = data[128];", 1, 1, "reads 4 bytes at offset 512, outside"),
    "write past a buffer": ("data[THREAD + 1] = 0;", 1, 128, "writes 4 bytes at offset 512, out"),
    "read before a buffer": ("data[0] = data[-1];", 1, 1, "reads 4 bytes at offset -4, outside"),
    "read past LDS": (
        EXCHANGE.format("BARRIER").replace("^ 64", "+ 1"), 1, 128, "outside its 512 bytes of LDS",
    ),
    "no barrier after a write": (EXCHANGE.format(NO_BARRIER), 1, 128, "no barrier in between"),
    "no barrier after a read": (REUSE.format(NO_BARRIER), 1, 128, "no barrier in between"),
    "no barrier after an atomic": (COUNT.format(NO_BARRIER), 1, 128, "no barrier in between"),
    "no barrier in memory": (THROUGH_MEMORY.format(NO_BARRIER), 1, 128, "no barrier in between"),
    "read of an earlier block": (
        "data[BLOCK + 1] = data[BLOCK];", 2, 1, "reads offset 4 of an allocation, which another",
    ),
    "read of a later block": (
        "data[BLOCK] = data[BLOCK + 1];", 2, 1, "writes offset 4 of an allocation, which another",
    ),
    "write of two blocks": ("data[0] = BLOCK;", 2, 1, "another block of the launch read or wrote"),
    "unknown opcode": ('asm volatile("s_sleep 1");', 1, 1, "unknown opcode in 's_sleep 1'"),
    "unknown modifier": (
        'asm("v_add_f32 %0, 1.0, 1.0 mul:2" : "=v"(data[0]));', 1, 1, "modifier or operand 'mul'",
    ),
    "inactive lane in DPP": (
        "*data = __builtin_amdgcn_update_dpp(0, THREAD, 0xb1, 15, 15, 1);", 1, 1, "inactive lane",
    ),
    "inactive lane in a permutation": (
        "*data = __builtin_amdgcn_permlanex16(0, THREAD, 0, 0, 0, 0);", 1, 16, "inactive lane",
    ),
    "endless loop": ('for (;;) asm volatile("s_nop 0");', 1, 1, "does not come to an end"),
    "unequal halves in WMMA": (WMMA.format(32, 32), 1, 32, "differ between the halves"),
    "inactive lanes in WMMA": (WMMA.format(16, 32), 1, 20, "some lanes are inactive"),
}  # fmt: skip


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_stops_the_run(start, capfd, mistake):
    body, blocks, threads, message = MISTAKES[mistake]
    hip = start()
    kernel, data = hip.kernel(body), hip.upload(np.zeros(128, np.uint32))
    assert hip.run(kernel, data, blocks=blocks, threads=threads) == LAUNCH_FAILURE
    assert message in capfd.readouterr().err
    assert hip.launch(kernel, data) == LAUNCH_FAILURE


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a[3] = b[11];", ""),
        ("a[THREAD + 4] = 0;", "writes 4 bytes at offset 16, outside the 16 bytes of argument 0"),
        ("*a = b[-1];", "reads 4 bytes at offset -4, outside the 48 bytes of argument 1"),
        ("*b = (THREAD ? b : a)[5];", "at offset 20, outside the 16 bytes of argument 0"),
    ],
)
def test_an_access_stays_in_the_buffer_of_its_pointer(start, capfd, body, message):
    """Every address here is inside the one allocation, and inside one of the two buffers."""
    hip = start()
    kernel = hip.function(hip.load(f"KERNEL k(u32 *a, u32 *b) {{ {body} }}"))
    arena = hip.allocate(64)
    assert hip.run(kernel, arena, c_void_p(arena.value + 16)) == (LAUNCH_FAILURE if message else 0)
    assert message in capfd.readouterr().err


def test_fresh_memory_lds_and_registers_are_nan(start):
    hip = start()
    kernel = hip.kernel(
        """SHARED u32 s[2]; s[data[0] & 1] = 0; BARRIER; data[1] = s[THREAD];
        asm volatile("v_mov_b32 %0, v20" : "=v"(data[2]) : : "v20");
        asm volatile("v_mov_b32 %0, s40" : "=v"(data[3]) : : "s40");"""
    )
    data = hip.allocate(16)
    assert hip.run(kernel, data) == 0
    assert np.isnan(hip.download(data, 4, np.float32)).all()
    assert np.isnan(hip.download(data, 8, np.float16)).all()


@pytest.mark.parametrize(("code", "device"), [("gfx1150", "gfx1151"), ("gfx906:xnack+", "gfx906")])
def test_code_for_another_target_is_rejected(start, capfd, code, device):
    image = compile_hip("KERNEL k() {}", code)
    assert start(device).api.hipModuleLoadData(byref(c_void_p()), image) == NO_BINARY_FOR_GPU
    assert f"for {code} does not run on {device}" in capfd.readouterr().err


def test_launch_limits(start):
    hip = start()
    kernel, data = hip.kernel(""), hip.allocate(4)
    for shape in [
        {"blocks": 0},
        {"threads": 129},
        {"blocks": 2**25, "threads": 128},
        {"lds": 2**16 + 1},
    ]:
        assert hip.launch(kernel, data, **shape) == INVALID_CONFIGURATION, shape
    assert hip.run(kernel, data, threads=128, lds=2**16) == 0


def test_arguments_in_one_buffer(start):
    hip = start()
    kernel = hip.function(hip.load("KERNEL k(u32 value, u32 *data) { *data = value; }"))
    data = hip.allocate(4)
    buffer = np.array([42, data.value], np.uint64)
    whole, short = c_size_t(16), c_size_t(12)

    def extra(size, end):
        return (c_void_p * 5)(1, buffer.ctypes.data, 2, ctypes.addressof(size), end)

    assert hip.launch(kernel) == INVALID_VALUE
    assert hip.launch(kernel, extra=extra(short, 3)) == INVALID_VALUE
    assert hip.launch(kernel, extra=extra(whole, 0)) == INVALID_VALUE
    assert hip.launch(kernel, data, data, extra=extra(whole, 3)) == INVALID_VALUE
    assert hip.run(kernel, extra=extra(whole, 3)) == 0
    assert hip.download(data, 1) == 42


def test_a_pinned_buffer_is_read_as_late_as_possible(start):
    hip = start()
    pinned = hip.create("hipHostMalloc", c_size_t(4), 0)
    host = np.ctypeslib.as_array((ctypes.c_uint32 * 1).from_address(pinned.value))
    host[0] = 1
    data = hip.upload(host)
    host[0] = 2
    assert hip.download(data, 1) == 2


def two_streams(start, first, second, order):
    """Queues `first` on one stream and `second` on another, and runs the second stream first."""
    hip = start()
    other = Hip(hip.api, hip.target)
    data, pinned = hip.upload(np.zeros(2, np.uint32)), hip.create("hipHostMalloc", c_size_t(8), 0)
    event, word = hip.create("hipEventCreateWithFlags", 2), c_size_t(4)
    kernel = hip.kernel("data[0] = data[1];")

    def at(buffer, index):
        return c_void_p(buffer.value + 4 * index)

    def queue(on, work, slot):
        kind, index = work[:-1], work[-1]
        if work == "launch":
            return on.launch(kernel, data)
        ends = (at(data, int(index)), at(pinned, slot))
        if kind == "write":
            return on.api.hipMemcpyHtoDAsync(*ends, word, on.stream)
        return on.api.hipMemcpyDtoHAsync(*reversed(ends), word, on.stream)

    if order == "early event":
        assert hip.api.hipEventRecord(event, hip.stream) == 0
    assert queue(hip, first, 0) == 0
    if order in ("event", "host"):
        assert hip.api.hipEventRecord(event, hip.stream) == 0
    if order == "host":
        assert hip.api.hipEventQuery(event) == 0
    elif order:
        assert hip.api.hipStreamWaitEvent(other.stream, event, 0) == 0
    assert queue(other, second, 1) == 0
    return max(hip.api.hipStreamSynchronize(on.stream) for on in (other, hip))


# The launch writes word 0 and reads word 1.
@pytest.mark.parametrize(
    ("first", "second", "order", "code"),
    [
        ("write1", "launch", "", LAUNCH_FAILURE),
        ("launch", "write1", "", LAUNCH_FAILURE),
        ("launch", "read0", "", LAUNCH_FAILURE),
        ("read0", "write0", "", LAUNCH_FAILURE),
        ("write1", "launch", "early event", LAUNCH_FAILURE),
        ("write1", "launch", "event", 0),
        ("launch", "write1", "event", 0),
        ("launch", "read0", "host", 0),
        ("launch", "read1", "", 0),
        ("write0", "write1", "", 0),
    ],
)
def test_races_between_streams(start, capfd, first, second, order, code):
    assert two_streams(start, first, second, order) == code
    assert ("with no event in between" in capfd.readouterr().err) == (code != 0)


def test_a_graph_replays_launches_and_captures_nothing_else(start):
    hip = start()
    kernel, data = hip.kernel("++*data;"), hip.upload(np.zeros(1, np.uint32))
    graph = c_void_p()
    assert hip.api.hipStreamBeginCapture(hip.stream, 1) == 0
    assert hip.launch(kernel, data) == hip.launch(kernel, data) == 0
    assert hip.api.hipStreamEndCapture(hip.stream, byref(graph)) == 0
    executable = hip.create("hipGraphInstantiateWithFlags", graph, c_size_t(0))
    for _ in range(3):
        assert hip.api.hipGraphLaunch(executable, hip.stream) == 0
    assert hip.download(data, 1) == 6
    assert hip.api.hipStreamBeginCapture(hip.stream, 1) == 0
    assert hip.api.hipStreamSynchronize(hip.stream) == CAPTURE_UNSUPPORTED


def test_each_device_has_its_own_memory(start, capfd):
    hip = start("gfx906:1MiB,gfx906:2MiB")
    first = hip.allocate(2**20)
    assert hip.api.hipMalloc(byref(c_void_p()), c_size_t(1)) == OUT_OF_MEMORY
    assert hip.api.hipFree(first) == 0
    hip.allocate(2**20)
    assert hip.copy_in(first, np.zeros(1)) == INVALID_VALUE
    assert hip.api.hipSetDevice(1) == 0
    other = hip.allocate(2**21)
    assert hip.api.hipSetDevice(0) == 0
    assert hip.run(hip.kernel("*data = 0;"), other) == LAUNCH_FAILURE
    assert "in the memory of device 1" in capfd.readouterr().err


def test_an_injected_allocation_failure(start):
    hip = start(fault="alloc:2")
    codes = [hip.api.hipMalloc(byref(c_void_p()), c_size_t(4)) for _ in range(3)]
    assert codes == [0, OUT_OF_MEMORY, 0]


@pytest.mark.parametrize(("fault", "code"), [("launch:2", LAUNCH_FAILURE), ("hang:2", NOT_READY)])
def test_an_injected_launch_failure_lasts(start, fault, code):
    hip = start(fault=fault)
    kernel, data = hip.kernel(""), hip.allocate(4)
    assert hip.run(kernel, data) == hip.launch(kernel, data) == 0
    assert [hip.api.hipStreamQuery(hip.stream) for _ in range(2)] == [code, code]


@pytest.mark.parametrize(
    ("fault", "expected"),
    [("nan:k:2", [2, np.nan, 2]), ("wrong:k:2+", [2, -2, -2]), ("nan:other:1+", [2, 2, 2])],
)
def test_an_injected_result(start, fault, expected):
    hip = start(fault=fault)
    kernel, data = hip.kernel("*(float *)data = 2;"), hip.allocate(4)
    for value in expected:
        assert hip.run(kernel, data) == 0
        np.testing.assert_allclose(hip.download(data, 1, np.float32), value, rtol=0.01)


@pytest.mark.parametrize(
    ("devices", "fault"),
    [("gfx9000", ""), ("gfx906:12", ""), ("gfx906", "hang"), ("gfx906", "nan:k:0")],
)
def test_a_malformed_setting_is_refused(library, monkeypatch, capfd, devices, fault):
    monkeypatch.setenv("DS4_SIM_DEVICES", devices)
    monkeypatch.setenv("DS4_SIM_FAULT", fault)
    assert library.hipInit(0) == NOT_INITIALIZED
    assert capfd.readouterr().err.startswith("hipsim: ")
