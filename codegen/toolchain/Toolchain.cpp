#include "codegen/toolchain/Toolchain.h"

#include "runtime/support/Hash.h"
#include "runtime/support/Log.h"
#include "runtime/support/os/CacheFolder.h"
#include "runtime/support/os/Machine.h"
#include "runtime/support/os/Process.h"
#include "runtime/support/os/TemporaryFolder.h"

#include <fmt/ranges.h>

#include <atomic>
#include <thread>

namespace ds4::codegen {
namespace {

using Command = std::vector<std::string>;

/// Every ROCm from 6.0 on loads version 5. Left alone, the compilers of ROCm 7 write version 6.
constexpr const char *kCodeObjectVersion = "-mcode-object-version=5";

/// A program that is run as `COMMAND... SOURCE -o OUTPUT`.
struct Driver {
  std::string name;
  Command command;
  /// The program's version, which is part of every cache key.
  std::string version;
};

/// One run of a toolchain, and the code object that it fills in.
struct TranslationUnit {
  fb::CodeObjectT object;
  Driver driver;
  std::string source;
};

} // namespace

static void addCommonFlags(Command &command, const Target &target) {
  command.insert(command.end(), {"-std=c++20", target.isCpu() ? "-O2" : "-O3", "-ffp-contract=off",
                                 "-fno-math-errno", "-fno-strict-aliasing"});
  if (target.isCpu())
    return;
  // clang derives an id from the source's temporary path, which would make every build differ.
  command.emplace_back("-fuse-cuid=none");
}

/// Runs a program that only prints, and returns what it printed.
static Result<std::string> ask(const Command &command) {
  DS4_ASSIGN(TemporaryFolder folder, TemporaryFolder::create());
  DS4_ASSIGN(ProcessExit exit, runProcess(command, folder.path() / "answer"));
  DS4_ASSIGN(std::string answer, readFile(folder.path() / "answer"));
  if (!exit.succeeded())
    return fail("{}", answer.substr(0, answer.find('\n')));
  return answer;
}

static Result<Driver> findClang(const Target &target) {
  std::error_code ignored;
  Path bundled = executablePath().parent_path().parent_path() / "lib/ds4/bin/clang";
  Path usual = exists(bundled, ignored) ? bundled : DS4_CLANG;
  Command command = {environmentVariable("DS4_CLANG").value_or(usual)};
  Result<std::string> version = ask({command[0], "--version"});
  if (!version)
    return fail("kernels need clang 22 ({}); install clang-22 and lld-22, or set DS4_CLANG",
                version.error().message);
  addCommonFlags(command, target);
  std::string name(target.name);
  switch (target.family.vendor) {
  case Vendor::Cpu:
    command.insert(command.end(), {"-x", "c++", "-shared", "-fPIC", "-nostdlib", "-fuse-ld=lld",
                                   "-fno-exceptions", "-Wno-psabi", "-s"});
    break;
  case Vendor::Amd:
    command.insert(command.end(),
                   {"-x", "hip", "--offload-device-only", "--no-gpu-bundle-output", "-nogpulib",
                    "-nogpuinc", "--offload-arch=" + name, kCodeObjectVersion});
    break;
  case Vendor::Nvidia:
    command.insert(command.end(), {"-x", "cuda", "--cuda-device-only", "-nocudainc", "-nocudalib",
                                   "-S", "--cuda-feature=+ptx80", "--cuda-gpu-arch=" + name,
                                   "-fcuda-short-ptr", "-Wno-unknown-cuda-version"});
    break;
  }
  return Driver{"clang", std::move(command), std::move(*version)};
}

/// hiprtc runs in a tool of its own: it brings its own LLVM, and it crashes on unknown targets.
static Result<Driver> findHiprtc(const Target &target) {
  Command command = {executablePath().replace_filename("ds4-hiprtc")};
  Result<std::string> version = ask({command[0], "--library"});
  if (!version)
    return fail("hiprtc cannot be used ({}); set DS4_HIPRTC_LIBRARY or ROCM_PATH, or pass "
                "--toolchain clang",
                version.error().message);
  addCommonFlags(command, target);
  command.insert(command.end(),
                 {fmt::format("--offload-arch={}", target.name), kCodeObjectVersion});
  return Driver{"hiprtc", std::move(command), std::move(*version)};
}

static Result<Driver> findDriver(const Target &target, Toolchain toolchain) {
  bool isAmd = target.family.vendor == Vendor::Amd;
  if (isAmd && toolchain == Toolchain::Hiprtc)
    return findHiprtc(target);
  Result<Driver> clang = findClang(target);
  if (clang || !isAmd || toolchain == Toolchain::Clang)
    return clang;
  Result<Driver> hiprtc = findHiprtc(target);
  if (!hiprtc)
    return clang;
  note("{}; using hiprtc instead", clang.error().message);
  return hiprtc;
}

static Result<std::string> runDriver(const TranslationUnit &unit) {
  DS4_ASSIGN(TemporaryFolder folder, TemporaryFolder::create());
  Path source = folder.path() / "kernel.hip", output = folder.path() / "out";
  DS4_TRY(writeFile(source, unit.source));
  Command command = unit.driver.command;
  command.insert(command.end(), {source, "-o", output});
  DS4_ASSIGN(ProcessExit exit, runProcess(command, folder.path() / "log"));
  if (exit.succeeded())
    return readFile(output);
  if (exit.signal != 0)
    return fail("{} crashed with signal {} on {} for {}", unit.driver.name, exit.signal,
                unit.object.name, unit.object.target);
  std::string log = readFile(folder.path() / "log").value_or("");
  size_t error = log.find("error");
  std::string reason = log.substr(error == std::string::npos ? 0 : error);
  return fail("{} could not compile {} for {} ({})", unit.driver.name, unit.object.name,
              unit.object.target, reason.substr(0, reason.find('\n')));
}

/// A cache entry is the compiled code followed by this checksum, so a damaged entry is only a miss.
static std::string checksumOf(std::string_view image) {
  return fmt::format("{:016x}", hashText(image));
}

static Status compile(TranslationUnit &unit, const Path &cache) {
  std::string key = fmt::format(
      "{}\n{}\n{}", unit.driver.version,
      fmt::join(unit.driver.command.begin() + 1, unit.driver.command.end(), " "), unit.source);
  Path entry = cache / fmt::format("{:016x}{:016x}", hashText(key), hashText(key, 1));
  std::string image = cache.empty() ? "" : readFile(entry).value_or("");
  std::string checksum = image.substr(image.size() - std::min<size_t>(image.size(), 16));
  image.resize(image.size() - checksum.size());
  if (checksum != checksumOf(image)) {
    DS4_ASSIGN(image, runDriver(unit));
    // A failed write is ignored, since it only means compiling the kernel again next time.
    if (!cache.empty())
      std::ignore = writeFile(entry, image + checksumOf(image));
  } else {
    markUsed(entry);
  }
  unit.object.image.assign(image.begin(), image.end());
  unit.object.toolchain = unit.driver.name;
  return {};
}

static Result<std::vector<fb::CodeObjectT>> compileAll(std::vector<TranslationUnit> units) {
  constexpr uint64_t kUsualCacheBytes = uint64_t{1} << 30;
  DS4_ASSIGN(uint64_t cacheBytes, cacheLimit("DS4_KERNEL_CACHE_SIZE", kUsualCacheBytes));
  Result<Path> cache = cacheFolder("kernels");
  if (!cache)
    note("{}", cache.error().message);
  std::vector<Status> outcomes(units.size());
  std::atomic<size_t> next = 0;
  {
    // Other models may fill most of the memory, which one compiler per processor could exhaust.
    constexpr uint64_t kCompilerBytes = uint64_t{512} << 20;
    std::vector<std::jthread> workers(
        std::min<size_t>({static_cast<size_t>(availableProcessors()), units.size(),
                          std::max<size_t>(availableMemory() / kCompilerBytes, 1)}));
    for (std::jthread &worker : workers)
      worker = std::jthread([&] {
        for (size_t i = next++; i < units.size(); i = next++)
          if (outcomes[i] = compile(units[i], cache.value_or(Path())); !outcomes[i])
            next = units.size();
      });
  }
  if (cache)
    trimCache(*cache, hexadecimalPattern(32), cacheBytes);
  std::vector<fb::CodeObjectT> objects;
  for (size_t i = 0; i < units.size(); ++i) {
    DS4_TRY(outcomes[i]);
    objects.push_back(std::move(units[i].object));
  }
  return objects;
}

static std::vector<TranslationUnit> makeUnits(std::span<const KernelSource> kernels,
                                              const Target &target, const Driver &driver,
                                              std::string_view onlyIsa) {
  std::vector<TranslationUnit> units;
  auto add = [&](std::string_view name, const std::string &source) -> TranslationUnit & {
    // The source is the cache's key, so rewording a comment must not change it.
    TranslationUnit &unit =
        units.emplace_back(TranslationUnit{.driver = driver, .source = withoutComments(source)});
    unit.object.name = name;
    unit.object.target = target.name;
    return unit;
  };
  if (!target.isCpu()) {
    for (const KernelSource &kernel : kernels)
      add(kernel.name, assembleSource(target.family.waveHeader, {&kernel, 1}));
    return units;
  }
  for (const InstructionSet &set : instructionSets()) {
    if (!onlyIsa.empty() && set.name != onlyIsa)
      continue;
    TranslationUnit &unit =
        add(fmt::format("kernels_{}", set.name), assembleSource(set.waveHeader, kernels));
    unit.object.isa = set.name;
    unit.driver.command.insert(unit.driver.command.end(), set.flags.begin(), set.flags.end());
  }
  return units;
}

Result<std::vector<fb::CodeObjectT>> compileKernels(std::span<const KernelSource> kernels,
                                                    const Target &target, Toolchain toolchain,
                                                    std::string_view onlyIsa) {
  DS4_ASSIGN(Driver driver, findDriver(target, toolchain));
  auto objects = compileAll(makeUnits(kernels, target, driver, onlyIsa));
  if (!objects && driver.name == "hiprtc")
    return fail("{}; pass --toolchain clang, or install a newer ROCm", objects.error().message);
  return objects;
}

} // namespace ds4::codegen
