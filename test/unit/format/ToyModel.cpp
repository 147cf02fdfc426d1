#include "test/unit/format/ToyModel.h"

#include "runtime/support/Hash.h"

#include <random>

namespace ds4 {

template <class T>
static T &append(std::vector<std::unique_ptr<T>> &tables) {
  return *tables.emplace_back(std::make_unique<T>());
}

static void addWeights(fb::ProgramT &program, const Path &path) {
  constexpr std::string_view kHeader = "a header";
  constexpr uint16_t kHalves[ToyModel::kVocabulary] = {0,      0xbc00, 0xc000, 0xc200, 0xc400,
                                                       0xc500, 0xc600, 0xc700, 0xc800, 0xc880,
                                                       0xc900, 0xc980, 0xca00};
  std::string contents(kHeader);
  contents.append(reinterpret_cast<const char *>(kHalves), sizeof kHalves);
  EXPECT_EQ(errorOf(writeFile(path, contents)), "");

  fb::SourceFileT &file = append(program.files);
  file.path = path;
  file.size = contents.size();
  file.header_bytes = kHeader.size();
  file.fingerprint = hashText(kHeader);
  fb::TensorT &tensor = append(program.tensors);
  tensor.name = "scores";
  tensor.type = 1;
  tensor.rows = 1;
  tensor.columns = ToyModel::kVocabulary;
  tensor.offset = kHeader.size();
}

ToyModel::ToyModel(const Path &folder, const std::string &target, std::string_view image) {
  program.model = folder / "toy.gguf";
  program.flags = {"--device", target};
  program.vocabulary = kVocabulary;
  program.context = kContext;
  program.sequences = kSequences;
  program.chunk = kChunk;
  addWeights(program, program.model);
  vocabulary.tokens = {"a", "b"};
  vocabulary.tokenKinds = {TokenKind::Normal, TokenKind::Normal};
  chatTemplate = "{{ messages }}";

  fb::CodeObjectT &code = append(program.code);
  code.name = "toy";
  code.target = target;
  code.isa = target == "cpu" ? "avx2" : "";
  code.image.assign(image.begin(), image.end());

  append(program.plans);
  enum : uint32_t { Sampling, Picks, Rows, Tokens, Logits, Hidden, History, Scores };
  constexpr uint64_t kSlotBytes = 2048;
  for (const char *name :
       {"sampling", "picks", "rows", "tokens", "logits", "hidden", "history", "scores", "masks"}) {
    fb::BufferT &buffer = append(plan().buffers);
    buffer.name = name;
    buffer.kind = fb::BufferKind::Port;
    buffer.offset = (plan().buffers.size() - 1) * kSlotBytes;
    buffer.size = kSlotBytes * 3 / 4;
  }
  buffer("history").kind = fb::BufferKind::State;
  buffer("scores").kind = fb::BufferKind::Weight;
  fb::DeviceT &device = append(plan().devices);
  device.name = device.target = target;
  device.arenas = {plan().buffers.size() * kSlotBytes};

  auto addEntries = [&](const char *name, const std::vector<uint32_t> &sizes,
                        const std::vector<uint32_t> &buffers, int64_t scalar) {
    fb::KernelT &kernel = append(plan().kernels);
    kernel.name = name;
    kernel.code = {0};
    kernel.threads = 1;
    kernel.buffer_count = buffers.size();
    kernel.scalar_count = 1;
    for (uint32_t rows : sizes) {
      fb::EntryT &entry = append(plan().entries);
      entry.name = name;
      entry.rows = rows;
      fb::LaunchT &launch = append(append(entry.stages).launches);
      launch.kernel = plan().kernels.size() - 1;
      launch.blocks = rows;
      launch.buffers = buffers;
      launch.scalars = {scalar};
    }
  };
  addEntries("forward", {1, 8, kChunk}, {Rows, History, Hidden}, kContext);
  addEntries("head", {1, 8}, {Picks, Hidden, Scores, Logits}, kVocabulary);
  addEntries("sample", {1, 8}, {Picks, Logits, Sampling, Tokens}, kVocabulary);
}

fb::BufferT &ToyModel::buffer(std::string_view name) {
  return **std::ranges::find(plan().buffers, name, [](auto &buffer) { return buffer->name; });
}

FolderTest::FolderTest()
    : folder(Path(testing::TempDir()) / fmt::format("ds4-test-{}", std::random_device()())) {
  create_directories(folder);
}

FolderTest::~FolderTest() { remove_all(folder); }

} // namespace ds4
