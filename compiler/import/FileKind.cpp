#include "compiler/import/FileKind.h"

#include <algorithm>

namespace ds4 {
namespace {

struct Signature {
  std::string_view start;
  std::string_view verdict;
};

constexpr std::string_view kOldGgml = "is in a GGML format from before GGUF; use a GGUF file";
constexpr Signature kSignatures[] = {
    {"version https://git-lfs", "is a Git LFS pointer, not the file itself; run 'git lfs pull'"},
    {"DS4BIN", "is a compiled .ds4bin, not a model; give it to ds4-run"},
    {"PK\3\4", "is a zip archive or a PyTorch checkpoint; use GGUF or safetensors"},
    {"<", "is a web page, not a model; download the file itself (a /resolve/ link, not /blob/)"},
    {"{", "is a JSON file, not a model; if it is part of one, give its folder"},
    {"lmgg", kOldGgml},
    {"fmgg", kOldGgml},
    {"tjgg", kOldGgml},
};

} // namespace

Status checkFileKind(const InputFile &file, FileKind expected) {
  auto refuse = [&](std::string_view verdict) {
    return fail("'{}' {}", file.path().string(), verdict);
  };
  std::string start(std::min<uint64_t>(file.size(), 32), '\0');
  DS4_TRY(file.readAt(0, {reinterpret_cast<uint8_t *>(start.data()), start.size()}));

  // Download managers set the full size aside first, and aria2 keeps a control file until the end.
  std::error_code ignored;
  if (start.empty())
    return refuse("is empty; finish the download or copy it again");
  if (start.find_first_not_of('\0') == std::string::npos)
    return refuse("starts with zeros, like an unfinished download; finish it or download it again");
  if (exists(Path(file.path().string() + ".aria2"), ignored))
    return refuse("is an unfinished download, as the .aria2 file beside it shows; finish it");

  if (expected == FileKind::Gguf && start.starts_with("GGUF"))
    return {};
  // A 64-bit length, far below 2^32, and then a JSON object.
  if (start.find(std::string_view("\0\0\0\0{", 5), 4) == 4) {
    if (expected == FileKind::Safetensors)
      return {};
    return refuse("is a safetensors file, which holds weights alone; give its folder, with "
                  "config.json and tokenizer.json in it");
  }
  for (const Signature &signature : kSignatures)
    if (start.starts_with(signature.start))
      return refuse(signature.verdict);
  if (expected == FileKind::Safetensors)
    return refuse("is not a safetensors file; download it again");
  return refuse("is not a GGUF file; give a GGUF file, a Hugging Face folder or hf:OWNER/NAME");
}

} // namespace ds4
