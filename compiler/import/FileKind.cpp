#include "compiler/import/FileKind.h"

#include <algorithm>
#include <array>

namespace ds4 {
namespace {

struct Signature {
  std::string_view start;
  std::string_view explanation;
};

constexpr std::string_view kOldGgml = "is in a GGML format from before GGUF; use a GGUF file";
constexpr std::string_view kPrintedStage = "is IR, not a model; give it a name that ends in .mlir";
constexpr Signature kSignatures[] = {
    {"version https://git-lfs", "is a Git LFS pointer, not the file itself; run 'git lfs pull'"},
    {"DS4BIN", "is a compiled .ds4bin, not a model; give it to ds4-run"},
    {"PK\3\4", "is a zip archive or a PyTorch checkpoint; use GGUF or safetensors"},
    {"<", "is a web page, not a model; download the file itself (a /resolve/ link, not /blob/)"},
    {"{", "is a JSON file, not a model; if it is part of one, give its folder"},
    {"module ", kPrintedStage},
    {"#map", kPrintedStage},
    {"lmgg", kOldGgml},
    {"fmgg", kOldGgml},
    {"tjgg", kOldGgml},
};

/// Browsers, the Hub's client, Ollama and llama.cpp add these suffixes to a file's name until its
/// download is complete.
constexpr std::string_view kDownloadSuffixes[] = {
    ".part",       ".partial", ".crdownload",        ".download",
    ".incomplete", "-partial", ".downloadInProgress"};

} // namespace

Status checkFileKind(const FileReader &file, FileKind expected) {
  auto refuse = [&](std::string_view explanation) {
    return fail("'{}' {}", file.path().string(), explanation);
  };
  std::string start(std::min<uint64_t>(file.size(), 32), '\0');
  DS4_TRY(file.readAt(0, {reinterpret_cast<uint8_t *>(start.data()), start.size()}));

  // The name is checked because download managers allocate the full size first, so an unfinished
  // file can have a valid header and size.
  for (std::string_view suffix : kDownloadSuffixes)
    if (file.path().string().ends_with(suffix))
      return refuse(fmt::format("is an unfinished download, as the {} in its name shows; finish it "
                                "or, if it is whole, rename it",
                                suffix));
  std::error_code ignored;
  if (start.empty())
    return refuse("is empty; finish the download or copy it again");
  if (start.find_first_not_of('\0') == std::string::npos)
    return refuse("starts with zeros, like an unfinished download; finish it or download it again");
  if (exists(Path(file.path().string() + ".aria2"), ignored))
    return refuse("is an unfinished download, as the .aria2 file beside it shows; finish it");

  if (expected == FileKind::Gguf && start.starts_with("GGUF"))
    return {};
  // A safetensors file starts with a 64-bit length, far below 2^32, and then a JSON object.
  if (start.find(std::string_view("\0\0\0\0{", 5), 4) == 4) {
    if (expected == FileKind::Safetensors)
      return {};
    return refuse("is a safetensors file, which holds weights alone; give its folder, with "
                  "config.json and tokenizer.json in it");
  }
  for (const Signature &signature : kSignatures)
    if (start.starts_with(signature.start))
      return refuse(signature.explanation);
  if (expected == FileKind::Safetensors)
    return refuse("is not a safetensors file; download it again");
  return refuse("is not a GGUF file; give a GGUF file, a Hugging Face folder or hf:OWNER/NAME");
}

Status explainAbsence(const Path &path) {
  std::error_code ignored;
  for (std::string_view suffix : kDownloadSuffixes)
    if (Path partial = path.string().append(suffix); exists(partial, ignored))
      return fail("'{}' is an unfinished download: so far there is only '{}'; finish it",
                  path.string(), partial.filename().string());
  if (is_symlink(path, ignored) &&
      status(path, ignored).type() == std::filesystem::file_type::not_found)
    return fail("'{}' is a broken link to '{}'; restore that file or download it again",
                path.string(), read_symlink(path, ignored).string());
  return {};
}

bool endsInZeros(const FileReader &file) {
  std::array<uint8_t, 4096> tail{};
  return file.size() >= tail.size() && file.readAt(file.size() - tail.size(), tail) &&
         std::ranges::all_of(tail, [](uint8_t byte) { return byte == 0; });
}

} // namespace ds4
