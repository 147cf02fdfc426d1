// Tests that artifacts read back as written, and that damaged or inconsistent ones are refused.
#include "runtime/format/CheckProgram.h"
#include "runtime/format/SourceFiles.h"
#include "test/unit/format/ToyModel.h"

#include <fstream>

namespace ds4 {
namespace {

using testing::HasSubstr;

class ArtifactTest : public FolderTest {
protected:
  std::string written(bool embedWeights) {
    EXPECT_EQ(errorOf(writeArtifact(model, path, embedWeights)), "");
    return *readFile(path);
  }

  /// Returns the error from loading an artifact with these bytes, or an empty string.
  std::string errorOfLoading(std::string_view bytes) {
    std::ofstream(path, std::ios::binary) << bytes;
    Result<ArtifactFile> artifact = readArtifact(path);
    return artifact ? errorOf(openWeights(*artifact, {})) : errorOf(artifact);
  }

  ToyModel model = {folder, "sm_90", "PTX"};
  Path path = folder / "toy.ds4bin";
};

TEST_F(ArtifactTest, ReadsBackWhatWasWritten) {
  std::string bytes = written(false);
  Result<ArtifactFile> read = readArtifact(path);
  ASSERT_EQ(errorOf(read), "");
  EXPECT_EQ(read->vocabulary, model.vocabulary);
  EXPECT_EQ(read->chatTemplate, "{{ messages }}");
  EXPECT_EQ(read->program.plans[0]->entries[2]->rows, ToyModel::kChunk);
  ASSERT_EQ(errorOf(writeArtifact(*read, path, false)), "");
  EXPECT_EQ(*readFile(path), bytes);
}

TEST_F(ArtifactTest, AnEntryWithoutAKindGetsOneFromItsRows) {
  for (const auto &entry : model.plan().entries)
    entry->kind = fb::EntryKind::Unrecorded;
  Result<fb::ProgramT> read = deserializeProgram(serializeProgram(model.program));
  ASSERT_EQ(errorOf(read), "");
  EXPECT_EQ(read->plans[0]->entries[1]->kind, fb::EntryKind::Decode);
  EXPECT_EQ(read->plans[0]->entries[2]->kind, fb::EntryKind::Prefill);
}

TEST_F(ArtifactTest, EmbeddedWeightsOutliveTheirFile) {
  std::string weights = *readFile(model.program.model);
  std::string bytes = written(true);
  remove(Path(model.program.model));
  auto sources = openWeights(*readArtifact(path), {});
  ASSERT_EQ(errorOf(sources), "");
  EXPECT_EQ(sources->at(0).file.path(), path);
  EXPECT_EQ(bytes.substr(sources->at(0).start, weights.size()), weights);
}

TEST_F(ArtifactTest, EveryDamagedByteIsNoticed) {
  std::string bytes = written(true);
  ASSERT_EQ(errorOfLoading(bytes), "");
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] ^= static_cast<char>(1 << at % 8);
    ASSERT_THAT(errorOfLoading(damaged), HasSubstr("damaged")) << "byte " << at;
  }
  EXPECT_THAT(errorOfLoading(bytes + "x"), HasSubstr("1 bytes follow"));
}

TEST_F(ArtifactTest, EveryTruncationIsNamed) {
  std::string bytes = written(true);
  for (size_t size = 1; size < bytes.size(); ++size)
    ASSERT_THAT(errorOfLoading(bytes.substr(0, size)), HasSubstr("is truncated")) << size;
  EXPECT_THAT(errorOfLoading(""), HasSubstr("not a ds4 artifact"));
}

TEST_F(ArtifactTest, AFailedWriteLeavesTheOlderFile) {
  std::string bytes = written(false);
  remove(Path(model.program.model));
  EXPECT_THAT(errorOf(writeArtifact(model, path, true)), HasSubstr("toy.gguf"));
  EXPECT_EQ(*readFile(path), bytes);
}

TEST_F(ArtifactTest, FindsMovedWeightsByFileOrFolder) {
  Path moved = folder / "elsewhere";
  create_directory(moved);
  rename(model.program.model, moved / "toy.gguf");
  EXPECT_THAT(errorOf(openSourceFiles(model.program, {})), HasSubstr("--weights"));
  EXPECT_EQ(errorOf(openSourceFiles(model.program, {moved})), "");
  rename(moved / "toy.gguf", moved / "renamed.gguf");
  EXPECT_EQ(errorOf(openSourceFiles(model.program, {moved / "renamed.gguf"})), "");
}

TEST_F(ArtifactTest, RefusesOtherWeights) {
  std::string weights = *readFile(model.program.model);
  auto errorWith = [&](const std::string &contents) {
    std::ofstream(model.program.model, std::ios::binary) << contents;
    return errorOf(openSourceFiles(model.program, {}));
  };
  EXPECT_THAT(errorWith("A" + weights.substr(1)), HasSubstr("another layout"));
  EXPECT_THAT(errorWith(weights.substr(0, 20)), HasSubstr("has 20 bytes"));
  EXPECT_THAT(errorWith(weights.substr(0, 3)), HasSubstr("truncated"));
}

fb::LaunchT &firstLaunch(ToyModel &model) {
  return *model.plan().entries[0]->stages[0]->launches[0];
}

TEST_F(ArtifactTest, CheckerNamesEachInconsistency) {
  using M = ToyModel &;
  std::pair<void (*)(M), const char *> cases[] = {
      {[](M m) { m.program.plans.clear(); }, "no plan"},
      {[](M m) { m.program.context = 0; }, "the context is 0"},
      {[](M m) { m.program.files[0]->header_bytes = 99; }, "header is 99"},
      {[](M m) { m.program.code[0]->target = "gfx906"; }, "not an ELF"},
      {[](M m) { m.program.code[0]->target = "sm_80"; }, "code is for sm_80"},
      {[](M m) { m.program.tensors[0]->type = 999; }, "type 999 is unknown"},
      {[](M m) { m.program.tensors[0]->type = 8; }, "not whole blocks"},
      {[](M m) { m.program.tensors[0]->file = 1; }, "no file 1"},
      {[](M m) { m.program.tensors[0]->offset = 9; }, "overrun a file"},
      {[](M m) { m.program.tensors[0]->offset = UINT64_MAX - 3; }, "overrun a file"},
      {[](M m) { m.program.tensors[0]->rows = uint64_t{1} << 63; }, "number of rows"},
      {[](M m) { m.plan().devices[0]->budget_bytes = 100; }, "exceed the budget"},
      {[](M m) { m.buffer("rows").device = 1; }, "no device 1"},
      {[](M m) { m.buffer("rows").arena = 1; }, "no arena 1"},
      {[](M m) { m.buffer("rows").kind = fb::BufferKind{9}; }, "no kind 9"},
      {[](M m) { m.buffer("rows").offset = UINT64_MAX - 15; }, "overrun an arena"},
      {[](M m) { m.buffer("rows").offset += 4; }, "multiple of 16"},
      {[](M m) { m.buffer("rows").size = 2049; }, "'rows' and 'tokens' overlap"},
      {[](M m) { m.buffer("rows").size = 16 * 17 - 1; }, "needs 272"},
      {[](M m) { m.buffer("rows").name = "other"; }, "no port 'rows'"},
      {[](M m) { m.buffer("hidden").name = "rows"; }, "two ports"},
      {[](M m) { m.buffer("logits").size = 8 * 13 * 4 - 1; }, "needs 416"},
      {[](M m) { m.buffer("sampling").size = 80; }, "needs 120"},
      {[](M m) { m.buffer("history").contents.resize(2000); }, "contents overrun"},
      {[](M m) { m.buffer("scores").tensor = 1; }, "no tensor 1"},
      {[](M m) { m.buffer("scores").size = 51; }, "needs 52"},
      {[](M m) { m.buffer("scores").layout = fb::WeightLayout::Panels4; }, "needs 2048"},
      {[](M m) { m.buffer("scores").layout = fb::WeightLayout{4}; }, "no layout 4"},
      {[](M m) { m.buffer("scores").layout = fb::WeightLayout::Indices; },
       "F16 weights cannot be loaded as Indices"},
      {[](M m) {
         m.program.tensors[0]->type = 26;
         m.program.tensors[0]->columns = 6;
       },
       "I32 weights cannot be loaded as Floats"},
      {[](M m) { m.buffer("scores").matrices = 0; }, "matrices is 0"},
      {[](M m) { m.buffer("scores").matrices = 65537; }, "matrices is 65537"},
      {[](M m) { m.buffer("scores").matrices = 2; }, "1 rows are not 2 whole matrices"},
      {[](M m) {
         m.program.tensors[0]->rows = m.buffer("scores").matrices = 3;
         m.program.tensors[0]->columns = 4;
         m.buffer("scores").layout = fb::WeightLayout::Panels4;
       },
       "needs 6144"},
      {[](M m) { m.plan().kernels[0]->code = {1}; }, "no code object 1"},
      {[](M m) { m.plan().kernels[0]->threads = 1025; }, "threads is 1025"},
      {[](M m) { m.plan().entries.pop_back(); }, "no entry 'sample' for 8"},
      {[](M m) { m.plan().entries[0]->kind = fb::EntryKind{3}; }, "no kind 3"},
      {[](M m) { m.plan().entries[2]->kind = fb::EntryKind::Decode; },
       "no prefill entry 'forward' for 16"},
      {[](M m) { m.program.decode_rows = kMaxDecodeRows + 1; }, "bound on decode rows"},
      {[](M m) { m.program.picked_rows = 0; }, "bound on picked rows is 0"},
      {[](M m) { m.program.undo_rows = 9; }, "bound on undone rows is 9"},
      {[](M m) { m.program.draft_tokens = m.program.picked_rows = 4; },
       "tokens is 4, outside 0 to 3"},
      {[](M m) { m.plan().entries[0]->stages[0]->device = 1; }, "no device 1"},
      {[](M m) { firstLaunch(m).kernel = 3; }, "no kernel 3"},
      {[](M m) { firstLaunch(m).blocks = 0; }, "blocks is 0"},
      {[](M m) { firstLaunch(m).blocks = 1U << 31; }, "blocks is 2147483648"},
      {[](M m) { firstLaunch(m).buffers[0] = 9; }, "no buffer 9"},
      {[](M m) { firstLaunch(m).scalars.clear(); }, "0 scalars"},
  };
  for (auto [change, cause] : cases) {
    ToyModel changed(folder, "sm_90", "PTX");
    change(changed);
    EXPECT_THAT(errorOf(checkProgram(changed.program)), HasSubstr(cause));
  }
}

/// Adds a CPU that holds one weight and one port, and copies each into the first device's `hidden`.
std::pair<fb::CopyT *, fb::CopyT *> addCopies(ToyModel &model) {
  fb::PlanT &plan = model.plan();
  plan.devices.push_back(std::make_unique<fb::DeviceT>(*plan.devices[0]));
  plan.devices[1]->target = "cpu";
  fb::StageT &stage = *plan.entries[1]->stages[0];
  stage.inputs.push_back(std::make_unique<fb::InputT>());
  auto add = [&](std::string_view name, std::vector<std::unique_ptr<fb::CopyT>> &copies) {
    plan.buffers.push_back(std::make_unique<fb::BufferT>(model.buffer(name)));
    plan.buffers.back()->device = 1;
    fb::CopyT &copy = *copies.emplace_back(std::make_unique<fb::CopyT>());
    copy.source = plan.buffers.size() - 1;
    copy.destination = firstLaunch(model).buffers[2];
    return &copy;
  };
  fb::CopyT *input = add("hidden", stage.inputs[0]->parts);
  input->row_bytes = model.buffer("hidden").size / 8;
  return {input, add("scores", stage.launches[0]->fetches)};
}

TEST_F(ArtifactTest, CheckerHoldsCopiesToTheirBuffers) {
  using C = fb::CopyT &;
  std::pair<void (*)(C, C), const char *> cases[] = {
      {[](C, C) {}, ""},
      {[](C input, C) { ++input.row_bytes; }, "the size of a copy is 1544"},
      {[](C input, C) { input.row_bytes = uint64_t{1} << 61; }, "the size of a copied row"},
      {[](C input, C) { input.source = 11; }, "no buffer 11"},
      {[](C input, C) { input.source = 0; }, "does not lead from another device"},
      {[](C input, C fetch) { input.destination = fetch.source; }, "does not lead"},
      {[](C, C fetch) { fetch.destination = 7; }, "a copy overwrites 'scores'"},
      {[](C, C fetch) { fetch.ahead = 1; }, "the number of launches beside a fetch is 1"},
      {[](C input, C fetch) { fetch.source = input.source; }, "is no weight of the CPU"},
  };
  for (auto [change, cause] : cases) {
    ToyModel changed(folder, "sm_90", "PTX");
    auto [input, fetch] = addCopies(changed);
    change(*input, *fetch);
    std::string error = errorOf(checkProgram(changed.program));
    EXPECT_THAT(error, HasSubstr(cause));
    EXPECT_EQ(error.empty(), *cause == '\0');
  }
}

TEST_F(ArtifactTest, OnlyScratchMayOverlapScratch) {
  fb::BufferT &hidden = model.buffer("hidden");
  fb::BufferT &history = model.buffer("history");
  history.offset = hidden.offset + 16;
  hidden.kind = fb::BufferKind::Scratch;
  EXPECT_THAT(errorOf(checkProgram(model.program)), HasSubstr("overlap"));
  history.kind = fb::BufferKind::Scratch;
  EXPECT_EQ(errorOf(checkProgram(model.program)), "");
  // This size reaches past the end of the neighbouring buffer, into the weights.
  hidden.size = 4097;
  EXPECT_THAT(errorOf(checkProgram(model.program)), HasSubstr("'hidden' and 'scores' overlap"));
}

TEST(Program, RefusesAVectorThatIsNotAligned) {
  fb::ProgramT program;
  auto &devices = program.plans.emplace_back(std::make_unique<fb::PlanT>())->devices;
  devices.emplace_back(std::make_unique<fb::DeviceT>())->arenas = {1, 0};
  std::vector<uint8_t> bytes = serializeProgram(program);
  ASSERT_TRUE(deserializeProgram(bytes));

  // With the vector's offset moved by four bytes, its first element reads as a length of 1. The
  // vector then passes the FlatBuffers verifier, but its elements are misaligned.
  const fb::Device *device = fb::GetProgram(bytes.data())->plans()->Get(0)->devices()->Get(0);
  const auto *table = reinterpret_cast<const flatbuffers::Table *>(device);
  bytes[table->GetAddressOf(fb::Device::VT_ARENAS) - bytes.data()] += 4;
  EXPECT_THAT(errorOf(deserializeProgram(bytes)), HasSubstr("malformed"));
}

} // namespace
} // namespace ds4
