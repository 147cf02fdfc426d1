#include "runtime/format/SourceFiles.h"

#include "runtime/support/Hash.h"

namespace ds4 {

static Path locate(const fb::SourceFileT &source, const Path &movedTo, bool isOnlyFile) {
  if (movedTo.empty())
    return source.path;
  std::error_code ignored;
  Path name = Path(source.path).filename();
  if (is_directory(movedTo, ignored))
    return movedTo / name;
  return isOnlyFile || !exists(movedTo, ignored) ? movedTo : movedTo.parent_path() / name;
}

static Status checkLayout(const InputFile &file, const fb::SourceFileT &source) {
  std::string path = file.path().string();
  if (file.size() >= source.header_bytes) {
    std::vector<uint8_t> header(source.header_bytes);
    DS4_TRY(file.readAt(0, header));
    if (hashBytes(header) != source.fingerprint)
      return fail("'{}' has another layout than the weights that the artifact was compiled for: "
                  "its header differs; compile it, or name the right file with --weights",
                  path);
  }
  if (file.size() != source.size)
    return fail("'{}' has {} bytes, but the artifact was compiled for a file of {}: it is {} or "
                "has another layout; copy or download it again, or compile it",
                path, file.size(), source.size,
                file.size() < source.size ? "truncated" : "extended");
  return {};
}

Result<std::vector<OpenSource>> openSourceFiles(const fb::ProgramT &program, const Path &movedTo) {
  std::vector<OpenSource> sources;
  for (const auto &source : program.files) {
    Result<InputFile> file = InputFile::open(locate(*source, movedTo, program.files.size() == 1));
    if (!file)
      return fail("the weights are missing: {}; say where the model is with --weights",
                  file.error().message);
    DS4_TRY(checkLayout(*file, *source));
    sources.push_back({std::move(*file)});
  }
  return sources;
}

Result<std::vector<OpenSource>> openWeights(const ArtifactFile &artifact, const Path &movedTo) {
  if (artifact.embedded.empty() || !movedTo.empty())
    return openSourceFiles(artifact.program, movedTo);
  DS4_TRY(checkEmbeddedFiles(artifact));
  std::vector<OpenSource> sources;
  for (const EmbeddedFile &embedded : artifact.embedded) {
    DS4_ASSIGN(InputFile file, InputFile::open(artifact.path));
    sources.push_back({std::move(file), embedded.offset});
  }
  return sources;
}

} // namespace ds4
