// Wraps hiprtc as a command, which ds4-compile runs in a child process.
//
//   ds4-hiprtc --library                    prints which library it would use
//   ds4-hiprtc OPTION... SOURCE -o OUTPUT

#include "runtime/core/device/RocmLibraries.h"
#include "runtime/support/Log.h"
#include "runtime/support/os/Process.h"

#include <cstdio>

using namespace ds4;

namespace {

struct Hiprtc {
  using Program = struct OpaqueProgram *;

  int (*createProgram)(Program *, const char *source, const char *name, int headers,
                       const char **texts, const char **names);
  int (*compileProgram)(Program, int count, const char **options);
  int (*getLogSize)(Program, size_t *);
  int (*getLog)(Program, char *);
  int (*getCodeSize)(Program, size_t *);
  int (*getCode)(Program, char *);

  Status bind(const SharedLibrary &library) {
    DS4_TRY(library.bind(createProgram, "hiprtcCreateProgram"));
    DS4_TRY(library.bind(compileProgram, "hiprtcCompileProgram"));
    DS4_TRY(library.bind(getLogSize, "hiprtcGetProgramLogSize"));
    DS4_TRY(library.bind(getLog, "hiprtcGetProgramLog"));
    DS4_TRY(library.bind(getCodeSize, "hiprtcGetCodeSize"));
    return library.bind(getCode, "hiprtcGetCode");
  }

  Result<std::string> compile(const std::string &source, std::span<const char *> options) const {
    Program program = nullptr;
    if (int status = createProgram(&program, source.c_str(), "kernel.hip", 0, nullptr, nullptr))
      return fail("hiprtcCreateProgram gave status {}", status);
    int status = compileProgram(program, static_cast<int>(options.size()), options.data());
    size_t size = 0;
    (status == 0 ? getCodeSize : getLogSize)(program, &size);
    std::string output(size, '\0');
    if (size > 0)
      (status == 0 ? getCode : getLog)(program, output.data());
    if (status != 0 || size == 0)
      return fail("status {}: {}", status, output.c_str());
    return output;
  }
};

} // namespace

static Status run(std::span<const char *> arguments) {
  DS4_ASSIGN(SharedLibrary library,
             SharedLibrary::open(rocmLibraryCandidates("libhiprtc", "DS4_HIPRTC_LIBRARY")));
  Hiprtc hiprtc = {};
  DS4_TRY(hiprtc.bind(library));
  if (arguments.size() == 1) {
    // Links are resolved, since the real file's name has the full version and hiprtcVersion does
    // not.
    std::error_code ignored;
    std::puts(weakly_canonical(library.file(), ignored).c_str());
    return {};
  }
  DS4_ASSIGN(std::string source, readFile(arguments[arguments.size() - 3]));
  // Our kernels do not need hiprtc's built-in header, which takes longer to parse than most of them
  // take to compile. Some releases cannot omit it, so a failure is retried without the option.
  std::vector<const char *> options(arguments.begin(), arguments.end() - 3);
  options.push_back("--hiprtc-no-builtin-header");
  Result<std::string> code = hiprtc.compile(source, options);
  if (!code)
    code = hiprtc.compile(source, arguments.first(arguments.size() - 3));
  DS4_TRY(code);
  return writeFile(arguments.back(), *code);
}

int main(int argc, const char **argv) {
  std::span<const char *> arguments(argv + 1, argc - 1);
  bool asks = argc == 2 && std::string_view(argv[1]) == "--library";
  if (!asks && (argc < 4 || std::string_view(argv[argc - 2]) != "-o")) {
    logLine("error", "usage: ds4-hiprtc --library | ds4-hiprtc OPTION... SOURCE -o OUTPUT");
    return 2;
  }
  Status status = run(arguments);
  if (!status)
    std::fputs((status.error().message + "\n").c_str(), stderr);
  return status ? 0 : 1;
}
