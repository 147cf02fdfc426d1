#include "runtime/format/SourceFiles.h"

#include "runtime/support/Hash.h"

#include <algorithm>

namespace ds4 {

static Path locate(const fb::SourceFileT &source, const MovedFiles &moved, bool isOnlyFile) {
  std::error_code ignored;
  if (source.is_draft && !moved.draft.empty())
    return moved.draft;
  if (moved.model.empty() || (source.is_draft && exists(Path(source.path), ignored)))
    return source.path;
  Path name = Path(source.path).filename();
  if (is_directory(moved.model, ignored))
    return moved.model / name;
  bool isGiven = (isOnlyFile && !source.is_draft) || !exists(moved.model, ignored);
  return isGiven ? moved.model : moved.model.parent_path() / name;
}

static std::string_view flagOf(const fb::SourceFileT &source) {
  return source.is_draft ? "--mtp" : "--weights";
}

static Status checkLayout(const InputFile &file, const fb::SourceFileT &source) {
  std::string path = file.path().string();
  if (file.size() >= source.header_bytes) {
    std::vector<uint8_t> header(source.header_bytes);
    DS4_TRY(file.readAt(0, header));
    if (hashBytes(header) != source.fingerprint)
      return fail("'{}' has another layout than the weights that the artifact was compiled for: "
                  "its header differs; compile it, or name the right file with {}",
                  path, flagOf(source));
  }
  if (file.size() != source.size)
    return fail("'{}' has {} bytes, but the artifact was compiled for a file of {}: it is {} or "
                "has another layout; copy or download it again, or compile it",
                path, file.size(), source.size,
                file.size() < source.size ? "truncated" : "extended");
  return {};
}

Result<std::vector<OpenSource>> openSourceFiles(const fb::ProgramT &program,
                                                const MovedFiles &moved) {
  std::vector<OpenSource> sources;
  bool isOnlyFile = std::ranges::count(program.files, false, &fb::SourceFileT::is_draft) == 1;
  for (const auto &source : program.files) {
    Result<InputFile> file = InputFile::open(locate(*source, moved, isOnlyFile));
    if (!file)
      return fail("the weights are missing: {}; say where the model is with {}",
                  file.error().message, flagOf(*source));
    DS4_TRY(checkLayout(*file, *source));
    sources.push_back({std::move(*file)});
  }
  return sources;
}

Result<std::vector<OpenSource>> openWeights(const ArtifactFile &artifact, const MovedFiles &moved) {
  if (artifact.embedded.empty() || !moved.model.empty())
    return openSourceFiles(artifact.program, moved);
  DS4_TRY(checkEmbeddedFiles(artifact));
  std::vector<OpenSource> sources;
  for (const EmbeddedFile &embedded : artifact.embedded) {
    DS4_ASSIGN(InputFile file, InputFile::open(artifact.path));
    sources.push_back({std::move(file), embedded.offset});
  }
  return sources;
}

} // namespace ds4
