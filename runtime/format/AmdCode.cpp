#include "runtime/format/AmdCode.h"

#include "runtime/format/Elf.h"
#include "runtime/support/Size.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <optional>

namespace ds4 {
namespace {

constexpr uint32_t kMetadataNote = 32; // NT_AMDGPU_METADATA
constexpr size_t kMaxNoteBytes = 16 << 20;
constexpr size_t kMaxDepth = 16;

constexpr std::pair<std::string_view, uint32_t AmdKernel::*> kKernelNumbers[] = {
    {".max_flat_workgroup_size", &AmdKernel::maxThreads},
    {".wavefront_size", &AmdKernel::waveSize},
    {".vgpr_count", &AmdKernel::vgprs},
    {".agpr_count", &AmdKernel::agprs},
    {".sgpr_count", &AmdKernel::sgprs},
    {".group_segment_fixed_size", &AmdKernel::ldsBytes},
    {".private_segment_fixed_size", &AmdKernel::scratchBytes},
    {".vgpr_spill_count", &AmdKernel::vgprSpills},
    {".sgpr_spill_count", &AmdKernel::sgprSpills},
};

/// Parses the MessagePack metadata as a stream of events, since building a tree from deeply nested
/// input would overflow the stack.
class MetadataReader final : public nlohmann::json::json_sax_t {
public:
  AmdCode code;

  bool start_object(size_t) override {
    if (!enter(""))
      return false;
    if (inKernel())
      code.kernels.emplace_back();
    if (inParameter())
      parameter = {{}, true};
    return true;
  }

  bool end_object() override {
    if (inParameter() && parameter.isExplicit)
      code.kernels.back().parameters.push_back(parameter);
    return leave();
  }

  bool start_array(size_t) override { return enter(std::nullopt); }
  bool end_array() override { return leave(); }

  bool key(std::string &name) override {
    path.back() = std::move(name);
    return true;
  }

  bool number_unsigned(uint64_t value) override {
    auto number = static_cast<uint32_t>(std::min<uint64_t>(value, UINT32_MAX));
    if (inKernel())
      for (auto [name, field] : kKernelNumbers)
        if (path.back() == name)
          code.kernels.back().*field = number;
    if (inParameter() && path.back() == ".offset")
      parameter.offset = number;
    if (inParameter() && path.back() == ".size")
      parameter.bytes = number;
    return true;
  }

  bool string(std::string &text) override {
    // The target looks like "amdgcn-amd-amdhsa--gfx1151".
    if (size_t dashes = text.find("--");
        path.size() == 1 && path[0] == "amdhsa.target" && dashes != std::string::npos)
      code.target = text.substr(dashes + 2);
    if (inKernel() && path.back() == ".name")
      code.kernels.back().name = text;
    if (inParameter() && path.back() == ".value_kind")
      parameter.isExplicit = !text.starts_with("hidden_");
    return true;
  }

  bool number_integer(int64_t value) override { return value < 0 || number_unsigned(value); }
  bool number_float(double, const std::string &) override { return true; }
  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool binary(binary_t &) override { return true; }
  bool parse_error(size_t, const std::string &, const nlohmann::json::exception &) override {
    return false;
  }

private:
  /// One level of the path to the current value: the current key of a map, or nullopt in an array.
  using PathElement = std::optional<std::string>;

  bool enter(PathElement element) {
    path.push_back(std::move(element));
    return path.size() <= kMaxDepth;
  }

  bool leave() {
    path.pop_back();
    return true;
  }

  bool underKernel() const { return path[0] == "amdhsa.kernels" && !path[1] && path[2]; }
  bool inKernel() const { return path.size() == 3 && underKernel(); }
  bool inParameter() const {
    return path.size() == 5 && underKernel() && path[2] == ".args" && !path[3] && path[4];
  }

  struct PendingParameter : AmdKernel::Parameter {
    bool isExplicit = true;
  };

  std::vector<PathElement> path;
  PendingParameter parameter;
};

} // namespace

const AmdKernel *AmdCode::find(std::string_view name) const {
  auto kernel = std::ranges::find(kernels, name, &AmdKernel::name);
  return kernel == kernels.end() ? nullptr : &*kernel;
}

Result<AmdCode> readAmdCode(std::span<const uint8_t> image) {
  DS4_ASSIGN(std::span note, findElfNote(image, "AMDGPU", kMetadataNote));
  if (note.size() > kMaxNoteBytes)
    return fail("its metadata has {}, over {}", formatSize(note.size()), formatSize(kMaxNoteBytes));
  MetadataReader reader;
  if (!nlohmann::json::sax_parse(note.data(), note.data() + note.size(), &reader,
                                 nlohmann::json::input_format_t::msgpack))
    return fail("its metadata is not MessagePack of at most {} levels", kMaxDepth);
  for (const AmdKernel &kernel : reader.code.kernels)
    if (kernel.waveSize != 32 && kernel.waveSize != 64)
      return fail("its kernel '{}' has waves of {} lanes", kernel.name, kernel.waveSize);
  return std::move(reader.code);
}

} // namespace ds4
