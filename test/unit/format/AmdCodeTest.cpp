// Tests the reading of AMD code objects' metadata, its checks against a plan, and occupancy.
#include "runtime/format/AmdCode.h"
#include "runtime/format/CheckProgram.h"
#include "test/unit/format/ToyModel.h"

#include <elf.h>
#include <nlohmann/json.hpp>

namespace ds4 {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using Bytes = std::vector<uint8_t>;

template <class T>
void append(Bytes &bytes, const T &value) {
  const auto *start = reinterpret_cast<const uint8_t *>(&value);
  bytes.insert(bytes.end(), start, start + sizeof value);
}

/// Builds an ELF file that holds only a metadata note.
Bytes codeObject(const Bytes &metadata) {
  constexpr char kOwner[8] = "AMDGPU";
  Bytes image;
  append(image, Elf64_Ehdr{.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB},
                           .e_phoff = sizeof(Elf64_Ehdr),
                           .e_phentsize = sizeof(Elf64_Phdr),
                           .e_phnum = 1});
  append(image, Elf64_Phdr{.p_type = PT_NOTE,
                           .p_offset = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr),
                           .p_filesz = sizeof(Elf64_Nhdr) + sizeof kOwner + metadata.size()});
  append(image, Elf64_Nhdr{7, static_cast<uint32_t>(metadata.size()), 32});
  append(image, kOwner);
  image.insert(image.end(), metadata.begin(), metadata.end());
  return image;
}

/// Returns metadata that matches the kernels of `ToyModel`.
json toyMetadata() {
  json kernels;
  for (auto [name, count] : {std::pair{"forward", 4}, {"head", 5}, {"sample", 6}}) {
    json arguments;
    for (int i = 0; i <= count; ++i)
      arguments.push_back({{".name", "argument"},
                           {".offset", 8 * i},
                           {".size", i < count ? 8 : 4},
                           {".value_kind", i < count ? "by_value" : "hidden_block_count_x"}});
    kernels.push_back({{".name", name},
                       {".args", arguments},
                       {".max_flat_workgroup_size", 64},
                       {".wavefront_size", 64}});
  }
  return {{"amdhsa.kernels", kernels}, {"amdhsa.target", "amdgcn-amd-amdhsa--gfx906"}};
}

class AmdCodeTest : public FolderTest {
protected:
  std::string errorWith(const char *path, const json &value) {
    json metadata = toyMetadata();
    metadata[json::json_pointer(path)] = value;
    ToyModel model(folder, "gfx906", "");
    model.program.code[0]->image = codeObject(json::to_msgpack(metadata));
    model.plan().kernels[0]->threads = 64;
    return errorOf(checkProgram(model.program));
  }
};

TEST_F(AmdCodeTest, MetadataIsHeldToThePlan) {
  EXPECT_EQ(errorWith("/unknown", {1.5, -1, nullptr, true}), "");
  EXPECT_THAT(errorWith("/amdhsa.target", "amdgcn-amd-amdhsa--gfx906:xnack+"),
              HasSubstr("compiled for 'gfx906:xnack+'"));
  EXPECT_THAT(errorWith("/amdhsa.kernels/0/.name", "other"), HasSubstr("does not hold it"));
  EXPECT_THAT(errorWith("/amdhsa.kernels/0/.max_flat_workgroup_size", 63),
              HasSubstr("64 threads, but its code allows 63"));
  EXPECT_THAT(errorWith("/amdhsa.kernels/0/.args/4/.value_kind", "by_value"),
              HasSubstr("4 arguments, but its code takes 5"));
  EXPECT_THAT(errorWith("/amdhsa.kernels/0/.args/3/.size", 4), HasSubstr("takes 4 at 24"));
  EXPECT_THAT(errorWith("/amdhsa.kernels/0/.args/3/.offset", 32), HasSubstr("takes 8 at 32"));
  EXPECT_THAT(errorWith("/amdhsa.kernels/0/.wavefront_size", 0), HasSubstr("waves of 0"));
  EXPECT_THAT(errorWith("/amdhsa.kernels", {{"a", {{".vgpr_count", 1}}}}),
              HasSubstr("does not hold it"));
}

TEST(AmdCode, EveryTruncationIsAnError) {
  Bytes metadata = json::to_msgpack(toyMetadata());
  Bytes image = codeObject(metadata);
  ASSERT_EQ(errorOf(readAmdCode(image)), "");
  for (size_t size = 0; size < image.size(); ++size)
    EXPECT_FALSE(readAmdCode(std::span(image).first(size))) << size;
  while (metadata.pop_back(), !metadata.empty())
    EXPECT_THAT(errorOf(readAmdCode(codeObject(metadata))), HasSubstr("not MessagePack"));
}

TEST(AmdCode, NestingIsLimited) {
  constexpr uint8_t kArrayOfOne = 0x91;
  EXPECT_THAT(errorOf(readAmdCode(codeObject(Bytes(1 << 20, kArrayOfOne)))),
              HasSubstr("at most 16 levels"));
}

} // namespace
} // namespace ds4
