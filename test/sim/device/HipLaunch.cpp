// The HIP functions for modules, launches and graphs.
#include "test/sim/device/Entry.h"

#include <algorithm>

namespace ds4::sim {

using enum HipError;

/// Whether code for a target such as "gfx90a:xnack-" runs on `device`. Each feature that it names
/// must be one that the device has.
static bool runsOn(std::string_view code, const Device &device) {
  std::vector<std::string_view> parts = split(code, ':');
  return parts.front() == device.target &&
         std::all_of(parts.begin() + 1, parts.end(), [](std::string_view feature) {
           return feature == "sramecc+" || feature == "xnack-";
         });
}

DS4_HIP_API HipError hipModuleLoadData(Module **module, const void *image) {
  return withMachine([&](Machine &machine) {
    const Device &device = machine.devices[currentDevice];
    Result<CodeObject> object = CodeObject::read(image);
    if (!object)
      return refuse(InvalidImage, "a code object does not load: " + object.error().message);
    if (!runsOn(object->isa.target, device))
      return refuse(NoBinaryForGpu, fmt::format("a code object for {} does not run on {}",
                                                object->isa.target, device.target));
    if (machine.faults.shouldInject(Faults::Kind::Allocation))
      return OutOfMemory;
    Allocation *memory = machine.memory.allocate(currentDevice, object->image.size());
    if (!memory)
      return OutOfMemory;
    memory->write(memory->base, object->image);
    memory->readOnly = true;
    *module = machine.modules.add({std::move(*object), memory});
    return Success;
  });
}

DS4_HIP_API HipError hipModuleUnload(Module *module) {
  return withMachine([&](Machine &machine) {
    if (!machine.modules.contains(module))
      return InvalidHandle;
    machine.waitForDevice(module->memory->device);
    std::erase_if(machine.functions, [&](const auto &entry) { return entry.second == module; });
    machine.memory.free(*module->memory);
    return machine.modules.remove(module);
  });
}

DS4_HIP_API HipError hipModuleGetFunction(const Kernel **function, Module *module,
                                          const char *name) {
  return withMachine([&](Machine &machine) {
    if (!machine.modules.contains(module))
      return InvalidHandle;
    auto found = std::ranges::find(module->object.kernels, name, &Kernel::name);
    if (found == module->object.kernels.end())
      return NotFound;
    *function = &*found;
    machine.functions[*function] = module;
    return Success;
  });
}

DS4_HIP_API HipError hipFuncGetAttribute(int *value, HipFunctionAttribute attribute,
                                         const Kernel *function) {
  return withMachine([&](Machine &machine) {
    using enum HipFunctionAttribute;
    if (!machine.functions.contains(function))
      return InvalidHandle;
    std::map<HipFunctionAttribute, uint32_t> values = {{MaxThreadsPerBlock, function->maxThreads},
                                                       {SharedSizeBytes, function->ldsBytes},
                                                       {LocalSizeBytes, function->scratchBytes},
                                                       {NumRegs, function->registers}};
    if (!values.contains(attribute))
      return InvalidValue;
    *value = static_cast<int>(values[attribute]);
    return Success;
  });
}

static Status checkLimits(const Launch &launch, const Device &device) {
  constexpr uint32_t kMaxBlocks[] = {0x7fffffff, 0xffff, 0xffff};
  for (unsigned axis = 0; axis < 3; ++axis) {
    uint64_t threads = uint64_t(launch.grid[axis]) * launch.block[axis];
    if (threads == 0 || threads >> 32 != 0 || launch.grid[axis] > kMaxBlocks[axis] ||
        launch.block[axis] > kHipMaxThreadsPerBlock)
      return fail("axis {} has {} blocks of {} threads", axis, launch.grid[axis],
                  launch.block[axis]);
  }
  if (launch.block.volume() > launch.kernel->maxThreads)
    return fail("a block has {} threads, but its bound is {}", launch.block.volume(),
                launch.kernel->maxThreads);
  uint64_t lds = uint64_t(launch.kernel->ldsBytes) + launch.dynamicLdsBytes;
  if (lds > device.ldsBytes())
    return fail("it needs {} bytes of LDS, but there are {}", lds, device.ldsBytes());
  return {};
}

/// Copies a launch's arguments into the kernel's layout, from either of the two forms that HIP
/// takes.
static Result<std::vector<uint8_t>> packArguments(const Kernel &kernel, void **parameters,
                                                  void **extra) {
  auto isMark = [&](size_t index, HipLaunchMark mark) {
    return std::bit_cast<HipLaunchMark>(extra[index]) == mark;
  };
  if (parameters && extra)
    return fail("it has both kernelParams and extra");
  if (extra && !(isMark(0, HipLaunchMark::BufferPointer) && isMark(2, HipLaunchMark::BufferSize) &&
                 isMark(4, HipLaunchMark::End)))
    return fail("extra is not {{1, buffer, 2, &size, 3}}");

  std::vector<uint8_t> bytes(kernel.argumentBytes, 0xff);
  for (size_t index = 0; const Argument &argument : kernel.arguments) {
    if (argument.isHidden())
      continue;
    const void *value = parameters ? parameters[index] : nullptr;
    if (extra && argument.offset + argument.size <= *static_cast<size_t *>(extra[3]))
      value = static_cast<uint8_t *>(extra[1]) + argument.offset;
    if (!value)
      return fail("argument {} is missing", index);
    std::memcpy(&bytes[argument.offset], value, argument.size);
    ++index;
  }
  return bytes;
}

/// Checks the launch and queues it. Unlike HIP, it also checks launches that a graph captures.
DS4_HIP_API HipError hipModuleLaunchKernel(const Kernel *function, unsigned gridX, unsigned gridY,
                                           unsigned gridZ, unsigned blockX, unsigned blockY,
                                           unsigned blockZ, unsigned sharedBytes, Stream *stream,
                                           void **parameters, void **extra) {
  return withMachine([&](Machine &machine) {
    if (!machine.functions.contains(function) || !machine.streams.contains(stream))
      return refuse(InvalidHandle, "a launch needs a loaded kernel and a stream that was created");
    auto refuseLaunch = [&](HipError error, std::string_view reason) {
      return refuse(error, fmt::format("kernel '{}' is not launched: {}", function->name, reason));
    };
    Launch launch = {.module = machine.functions[function],
                     .kernel = function,
                     .grid = {{gridX, gridY, gridZ}},
                     .block = {{blockX, blockY, blockZ}},
                     .dynamicLdsBytes = sharedBytes};
    if (stream->device != currentDevice || launch.module->memory->device != currentDevice)
      return refuseLaunch(InvalidHandle, "its module or its stream is not the current device's");
    if (Status allowed = checkLimits(launch, machine.devices[currentDevice]); !allowed)
      return refuseLaunch(InvalidConfiguration, allowed.error().message);
    Result<std::vector<uint8_t>> arguments = packArguments(*function, parameters, extra);
    if (!arguments)
      return refuseLaunch(InvalidValue, arguments.error().message);
    launch.arguments = std::move(*arguments);

    if (stream->capture) {
      stream->capture->launches.push_back(std::move(launch));
      return Success;
    }
    machine.hasLaunched = true;
    return machine.enqueue(stream, {[&machine, launch] { machine.execute(launch); }});
  });
}

DS4_HIP_API HipError hipStreamBeginCapture(Stream *stream, int mode) {
  return withMachine([&](Machine &machine) {
    if (!machine.streams.contains(stream) || mode < 0 || mode > 2)
      return InvalidValue;
    if (stream->capture)
      return IllegalState;
    stream->capture = Graph{.device = stream->device};
    return Success;
  });
}

DS4_HIP_API HipError hipStreamEndCapture(Stream *stream, Graph **graph) {
  return withMachine([&](Machine &machine) {
    if (!machine.streams.contains(stream) || !stream->capture)
      return IllegalState;
    Graph captured = *std::exchange(stream->capture, std::nullopt);
    *graph = captured.isValid ? machine.graphs.add(std::move(captured)) : nullptr;
    return *graph ? Success : StreamCaptureInvalidated;
  });
}

DS4_HIP_API HipError hipGraphInstantiateWithFlags(ExecutableGraph **executable, Graph *graph,
                                                  unsigned long long) {
  return withMachine([&](Machine &machine) {
    if (!machine.graphs.contains(graph))
      return InvalidValue;
    *executable = machine.executables.add({*graph});
    return Success;
  });
}

DS4_HIP_API HipError hipGraphUpload(ExecutableGraph *executable, Stream *stream) {
  return withMachine([&](Machine &machine) {
    return machine.executables.contains(executable) ? machine.enqueue(stream, {}) : InvalidValue;
  });
}

DS4_HIP_API HipError hipGraphLaunch(ExecutableGraph *executable, Stream *stream) {
  return withMachine([&](Machine &machine) {
    if (!machine.executables.contains(executable) || !machine.streams.contains(stream))
      return InvalidValue;
    if (stream->device != executable->device || stream->device != currentDevice)
      return refuse(InvalidValue, "a graph or its stream is not the current device's");
    for (const Launch &launch : executable->launches)
      if (!machine.functions.contains(launch.kernel))
        return refuse(InvalidValue, "a graph launches a kernel that was unloaded");
    machine.hasLaunched = true;
    auto run = [&machine, graph = machine.executables.share(executable)] {
      for (const Launch &launch : graph->launches)
        machine.execute(launch);
    };
    return machine.enqueue(stream, {run});
  });
}

DS4_HIP_API HipError hipGraphExecDestroy(ExecutableGraph *executable) {
  return withMachine([&](Machine &machine) { return machine.executables.remove(executable); });
}

DS4_HIP_API HipError hipGraphDestroy(Graph *graph) {
  return withMachine([&](Machine &machine) { return machine.graphs.remove(graph); });
}

} // namespace ds4::sim
