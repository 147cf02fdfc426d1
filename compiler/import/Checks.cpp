#include "compiler/import/Checks.h"

#include "runtime/format/WeightType.h"
#include "runtime/support/Hash.h"
#include "runtime/support/Size.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace ds4 {

Status checkArchitecture(const Path &model, std::string_view architecture,
                         std::span<const std::string_view> supported) {
  if (std::ranges::find(supported, architecture) != supported.end())
    return {};
  return fail("'{}' has the architecture '{}', which is not supported; these are: {}",
              model.string(), architecture, fmt::join(supported, ", "));
}

tl::unexpected<Error> notAGenerator(const Path &model, std::string_view evidence) {
  return fail("'{}' is an embedding, reranking or classifying model ({}), which is not supported; "
              "give a model that generates text",
              model.string(), evidence);
}

static Result<uint64_t> tensorBytes(const Path &path, const GgufTensor &tensor) {
  const WeightType *type = findWeightType(tensor.type);
  if (!type) {
    std::vector<std::string_view> names;
    for (const WeightType &supported : weightTypes())
      names.push_back(supported.name);
    return fail("tensor '{}' of '{}' has the type {}, which is not supported; use a file whose "
                "types are among {}",
                tensor.name, path.string(), ggmlTypeName(tensor.type), fmt::join(names, ", "));
  }
  if (tensor.columns % type->blockWeights != 0)
    return fail("'{}' is damaged: tensor '{}' has rows of {} values, but {} comes in whole blocks "
                "of {}; convert or download it again",
                path.string(), tensor.name, tensor.columns, type->name, type->blockWeights);
  return tensor.rows * type->rowBytes(tensor.columns);
}

static Status checkLayout(const FileReader &file, std::vector<GgufTensor> tensors) {
  std::ranges::sort(tensors, {}, &GgufTensor::offset);
  uint64_t end = 0;
  std::string_view previous;
  for (const GgufTensor &tensor : tensors) {
    DS4_ASSIGN(uint64_t bytes, tensorBytes(file.path(), tensor));
    if (tensor.offset < end)
      return fail("'{}' is damaged: tensors '{}' and '{}' overlap at byte {}; convert or download "
                  "it again",
                  file.path().string(), previous, tensor.name, tensor.offset);
    end = tensor.offset + bytes;
    previous = tensor.name;
  }
  if (end > file.size())
    return fail("'{}' is truncated: it has {} bytes, but its tensors end at byte {} ({} more); "
                "finish the download or copy it again",
                file.path().string(), file.size(), end, formatSize(end - file.size()));
  return {};
}

Status addFile(ModelSource &model, const FileReader &file, uint64_t headerBytes,
               std::vector<GgufTensor> tensors) {
  DS4_TRY(checkLayout(file, tensors));
  std::set<std::string> names;
  for (const fb::TensorT &tensor : model.tensors)
    names.insert(tensor.name);
  for (GgufTensor &tensor : tensors) {
    if (!names.insert(tensor.name).second)
      return fail("'{}' is damaged: it repeats the tensor '{}'; convert or download it again",
                  file.path().string(), tensor.name);
    model.tensors.push_back({.name = std::move(tensor.name),
                             .type = tensor.type,
                             .rows = tensor.rows,
                             .columns = tensor.columns,
                             .file = static_cast<uint32_t>(model.files.size()),
                             .offset = tensor.offset});
  }

  std::vector<uint8_t> header(headerBytes);
  DS4_TRY(file.readAt(0, header));
  model.files.push_back({.path = file.path().string(),
                         .size = file.size(),
                         .header_bytes = headerBytes,
                         .fingerprint = hashBytes(header)});
  return {};
}

} // namespace ds4
