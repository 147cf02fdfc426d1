#include "runtime/library/Model.h"

#include "runtime/core/device/CpuDevice.h"
#include "runtime/format/SourceFiles.h"
#include "runtime/format/Warnings.h"
#include "runtime/generate/cache/SnapshotFile.h"
#include "runtime/support/Size.h"
#include "runtime/support/os/Machine.h"
#include "runtime/text/chat/ChatFormat.h"

#include <algorithm>

namespace ds4 {

Status Model::load(const Path &path, const LoadOptions &options) {
  DS4_ASSIGN(artifact, readArtifact(path));
  repeatWarnings(artifact.program);
  DS4_ASSIGN(loadedTokenizer, Tokenizer::create(artifact.vocabulary, artifact.chatTemplate));
  DS4_ASSIGN(engine, Engine::load(artifact, options));
  DS4_ASSIGN(copier, StateCopier::create(engine->runner()));
  for (int index = 0; std::cmp_less(index, program().sequences); ++index)
    sequences.emplace_back(*engine, index);
  return {};
}

Result<std::vector<int>> Model::encodeChat(std::span<const ChatMessage> messages) const {
  if (artifact.chatTemplate.empty())
    return fail("the model has no chat template; give it text to continue with ds4_tokenize");
  DS4_ASSIGN(ChatFormat format,
             ChatFormat::create(artifact.chatTemplate, tokenizer(), chatNeedsBos(artifact)));
  return format.promptFor(messages);
}

Status Model::checkSequence(int sequence) const {
  if (sequence < 0 || sequence >= std::ssize(sequences))
    return fail("there is no sequence {}: the artifact has {}; compile it with a larger --parallel",
                sequence, sequences.size());
  return {};
}

Result<std::vector<int>> Model::tokensOf(int sequence) const {
  DS4_TRY(checkSequence(sequence));
  std::span<const int> tokens = sequences[sequence].tokens();
  return std::vector<int>(tokens.begin(), tokens.end());
}

/// Checks a call before any token is fed, so that a mistake leaves the sequence as it was.
Status Model::checkAppend(int sequence, std::span<const int> tokens) {
  DS4_TRY(checkSequence(sequence));
  DS4_TRY(sequences[sequence].checkAppend(tokens));
  auto isCpu = [](const auto &device) { return device->target == "cpu"; };
  if (std::ranges::any_of(engine->runner().plan().devices, isCpu) &&
      ownStackBytes() < kKernelStackBytes)
    return fail("the CPU's kernels need {} of stack, and this thread has {}; call from another",
                formatSize(kKernelStackBytes), formatSize(ownStackBytes()));
  return {};
}

/// Feeds all steps of `tokens` but the last, and returns that step. A caller does not say whether
/// its tokens are a prompt. A few tokens that continue a sequence are taken to be generated tokens
/// or drafts, which need the speed of a decode step and may be truncated again.
static Result<SequenceStep> feedUpToLastStep(const fb::ProgramT &program, Sequence &sequence,
                                             std::span<const int> tokens) {
  if (sequence.length() > 0 && tokens.size() <= program.undo_rows)
    return sequence.nextStep(tokens);
  DS4_ASSIGN(std::optional<SequenceStep> last, sequence.prefillUpToLastChunk(tokens));
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): nothing was given that could stop it.
  return std::move(*last);
}

Status Model::append(int sequence, std::span<const int> tokens, const LastStep &lastStep) {
  DS4_TRY(checkAppend(sequence, tokens));
  Status status = feedUpToLastStep(program(), sequences[sequence], tokens).and_then(lastStep);
  if (!status) {
    sequences[sequence].clear();
    std::ignore = copier->clear(sequence);
  }
  return status;
}

Status Model::step(int sequence, std::span<const int> tokens, std::span<float> logits) {
  return append(sequence, tokens, [&](const SequenceStep &last) {
    return sequences[sequence].computeLogits(last, logits);
  });
}

Status Model::sample(int sequence, std::span<const int> tokens, int &next) {
  return append(sequence, tokens, [&](const SequenceStep &last) -> Status {
    DS4_ASSIGN(next, sequences[sequence].sample(last));
    return {};
  });
}

Status Model::setSampling(int sequence, const Sampling &sampling) {
  DS4_TRY(checkSequence(sequence));
  return engine->setSampling(sequence, sampling);
}

Status Model::truncate(int sequence, size_t length) {
  DS4_TRY(checkSequence(sequence));
  return sequences[sequence].truncate(length);
}

Status Model::save(int sequence, const Path &path) {
  DS4_TRY(checkSequence(sequence));
  std::span<const int> tokens = sequences[sequence].tokens();
  int length = sequences[sequence].length();
  if (length == 0)
    return fail("sequence {} is empty, so there is nothing to save", sequence);
  if (length < engine->length(sequence) && copier->overwritesState())
    return fail("sequence {} was truncated, and its state follows only with the next token; append "
                "one before saving",
                sequence);
  StatePart part = {0, length, engine->progress(sequence).furthest};
  Snapshot snapshot = {copier->fingerprint(),
                       part,
                       {tokens.begin(), tokens.end()},
                       std::vector<uint8_t>(copier->sizeOf(part))};
  DS4_TRY(copier->save(sequence, part, snapshot.state));
  return writeSnapshot(path, snapshot);
}

Status Model::restore(int sequence, const Path &path) {
  DS4_TRY(checkSequence(sequence));
  DS4_ASSIGN(Snapshot snapshot, readSnapshot(path, copier->fingerprint()));
  const StatePart &part = snapshot.part;
  if (std::cmp_greater(part.end, program().context))
    return fail("'{}' has {} tokens, and the context is {}; compile with a larger --ctx",
                path.string(), part.end, program().context);
  if (part.begin != 0 || !part.furthest || snapshot.state.size() != copier->sizeOf(part))
    return fail("'{}' does not hold a whole sequence; name a file from ds4_save", path.string());
  sequences[sequence].clear();
  DS4_TRY(copier->restore(sequence, part, snapshot.state));
  engine->setProgress(sequence, {part.end, std::max(part.end, *part.furthest), part.end});
  sequences[sequence].assign(snapshot.tokens);
  return {};
}

} // namespace ds4
