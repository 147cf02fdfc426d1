#include "test/unit/format/ToyModel.h"

#include "runtime/support/Hash.h"
#include "runtime/support/Size.h"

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
  enum : uint32_t { Sampling, Picks, Rows, Tokens, Logits, Hidden, History, Scores, Masks };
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
      entry.kind = rows > kMaxUndoRows ? fb::EntryKind::Prefill : fb::EntryKind::Decode;
      fb::LaunchT &launch = append(append(entry.stages).launches);
      launch.kernel = plan().kernels.size() - 1;
      launch.blocks = rows;
      launch.buffers = buffers;
      launch.scalars = {scalar};
    }
  };
  addEntries("forward", {1, 8, kChunk}, {Rows, History, Hidden}, kContext);
  addEntries("head", {1, 8}, {Picks, Hidden, Scores, Logits}, kVocabulary);
  addEntries("sample", {1, 8}, {Picks, Logits, Sampling, Tokens, Masks}, kVocabulary);
}

void ToyModel::useState(ToyState state, int sequences) {
  constexpr uint32_t kTotalSlots = 16; // This must equal `kSlots` in ToyKernels.cpp.
  program.context = kLongContext;
  program.sequences = sequences;
  auto placeAtEnd = [&](fb::BufferT &placed, uint64_t slots) {
    constexpr uint64_t kAlignment = 256;
    uint64_t &arenaBytes = plan().devices[0]->arenas[0];
    placed.offset = arenaBytes;
    placed.size = sequences * slots * sizeof(int);
    arenaBytes += roundUp(placed.size, kAlignment);
  };
  placeAtEnd(buffer("history"), kLongContext);

  // The first three arguments of `forward` are `rows`, `history` and `hidden`.
  fb::KernelT &forward = *plan().kernels[0];
  auto addArgument = [&]() -> fb::ArgumentT & {
    fb::ArgumentT &argument = append(forward.arguments);
    argument.heads = 1;
    argument.row_bytes = sizeof(int);
    return argument;
  };
  addArgument();
  addArgument().stride = 1;
  addArgument();

  bool hasTotals = state != ToyState::Growing;
  if (hasTotals) {
    fb::BufferT &totals = append(plan().buffers);
    totals.name = "totals";
    totals.kind = fb::BufferKind::State;
    placeAtEnd(totals, kTotalSlots);
    forward.name = "forwardWithTotals";
    ++forward.buffer_count;
    fb::ArgumentT &layout = addArgument();
    layout.slots = kTotalSlots;
    program.rewind_limit = 0;
    if (state == ToyState::Ring) {
      layout.is_ring = true;
      layout.saved_slots = 12; // A snapshot's ring then wraps at different positions.
      program.rewind_limit = 8;
    }
  }
  for (const auto &entry : plan().entries) {
    if (entry->name != "forward")
      continue;
    fb::LaunchT &launch = *entry->stages[0]->launches[0];
    launch.scalars = {kLongContext};
    if (hasTotals)
      launch.buffers.push_back(plan().buffers.size() - 1);
  }
}

void ToyModel::makePrefillAddOne() {
  plan().kernels.push_back(std::make_unique<fb::KernelT>(*plan().kernels[0]));
  plan().kernels.back()->name = "forwardPlusOne";
  for (const auto &entry : plan().entries)
    if (entry->name == "forward" && entry->rows == kChunk)
      entry->stages[0]->launches[0]->kernel = plan().kernels.size() - 1;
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
