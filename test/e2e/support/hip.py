"""Compiles single kernels, and launches them through the simulator's HIP functions."""

import ctypes
import subprocess
from ctypes import byref, c_size_t, c_void_p

import numpy as np

from support.amd import CLANG

PRELUDE = """
typedef unsigned u32;
typedef unsigned long u64;
#define KERNEL extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, 128))) void
#define SHARED __attribute__((shared))
#define THREAD __builtin_amdgcn_workitem_id_x()
#define BLOCK __builtin_amdgcn_workgroup_id_x()
#define FENCE(order) __builtin_amdgcn_fence(order, "workgroup")
#define BARRIER FENCE(__ATOMIC_RELEASE), __builtin_amdgcn_s_barrier(), FENCE(__ATOMIC_ACQUIRE)
"""


def compile_hip(source, target):
    command = [CLANG, "-x", "hip", "-std=c++20", "-O2", "-ffp-contract=off", "-fwrapv"]
    command += ["-nogpulib", "-nogpuinc", "--offload-device-only", "--no-gpu-bundle-output"]
    command += [f"--offload-arch={target}", "-mcode-object-version=5", "-", "-o", "-"]
    text = (PRELUDE + source).encode()
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, check=True).stdout


class Hip:
    """One stream of a simulator. A method returns HIP's error code, or asserts that it is 0."""

    def __init__(self, library, target):
        self.api, self.target = library, target
        self.stream = self.create("hipStreamCreateWithFlags", 1)

    def create(self, function, *arguments):
        handle = c_void_p()
        assert self.api[function](byref(handle), *arguments) == 0
        return handle

    def load(self, source):
        return self.create("hipModuleLoadData", compile_hip(source, self.target))

    def function(self, module, name="k"):
        return self.create("hipModuleGetFunction", module, name.encode())

    def kernel(self, body):
        return self.function(self.load(f"KERNEL k(u32 *data) {{ {body} }}"))

    def allocate(self, size):
        return self.create("hipMalloc", c_size_t(size))

    def copy_in(self, address, array):
        host, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        return self.api.hipMemcpyHtoDAsync(address, host, size, self.stream)

    def upload(self, array):
        address = self.allocate(array.nbytes)
        assert self.copy_in(address, array) == 0
        return address

    def download(self, address, shape, dtype=np.uint32):
        array = np.empty(shape, dtype)
        host, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        assert self.api.hipMemcpyDtoHAsync(host, address, size, self.stream) == 0
        return array

    def launch(self, kernel, *arguments, blocks=1, threads=1, lds=0, extra=None):
        pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        shape = (blocks, 1, 1, threads, 1, 1, lds)
        parameters = pointers if arguments else None
        return self.api.hipModuleLaunchKernel(kernel, *shape, self.stream, parameters, extra)

    def run(self, kernel, *arguments, **shape):
        assert self.launch(kernel, *arguments, **shape) == 0
        return self.api.hipStreamSynchronize(self.stream)
