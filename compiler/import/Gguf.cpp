#include "compiler/import/Gguf.h"

#include "compiler/import/GgufModel.h"
#include "runtime/format/WeightType.h"
#include "runtime/support/Size.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>

namespace ds4 {
namespace {

// Each of these limits is many times what the largest published model needs.
constexpr uint64_t kMaxHeaderBytes = 256 << 20;
constexpr uint64_t kMaxKeys = 1 << 16;
constexpr uint64_t kMaxTensors = 1 << 20;
constexpr uint64_t kMaxArrayElements = 1 << 24; ///< The total over all arrays.
constexpr uint64_t kMaxNameBytes = 1 << 10;
constexpr uint64_t kMaxDimensions = 4;
constexpr int64_t kMaxAlignment = 1 << 30;

enum class ValueType : uint32_t {
  U8,
  I8,
  U16,
  I16,
  U32,
  I32,
  F32,
  Bool,
  String,
  Array,
  U64,
  I64,
  F64
};

/// Parses a GGUF header. It keeps the first error and returns zeros from later reads, so the
/// parsing code needs no check after each field.
class HeaderParser {
public:
  explicit HeaderParser(const FileReader &file) : file(file) {}

  Result<GgufHeader> parse() {
    readPreamble();
    uint64_t tensors = readCount("tensors", kMaxTensors);
    uint64_t keys = readCount("keys", kMaxKeys);
    GgufHeader header;
    for (uint64_t i = 0; i < keys && !error; ++i)
      readKey(header.metadata);
    for (uint64_t i = 0; i < tensors && !error; ++i)
      header.tensors.push_back(readTensor());
    header.bytes = position;
    if (!error)
      placeTensors(header);
    if (error)
      return tl::unexpected(std::move(*error));
    return header;
  }

private:
  void refuse(std::string_view reason) {
    if (!error)
      error = Error{fmt::format("'{}' {}", file.path().string(), reason)};
  }

  template <class... Args>
  void damaged(fmt::format_string<Args...> format, Args &&...args) {
    refuse(fmt::format("is damaged: {}; convert or download it again",
                       fmt::format(format, std::forward<Args>(args)...)));
  }

  /// Consumes `count` bytes and returns them. The span is valid until the next call, and is empty
  /// after an error.
  std::span<const uint8_t> take(uint64_t count) {
    if (count > file.size() - position)
      refuse(fmt::format("is truncated: it ends inside its header, after {} bytes; finish the "
                         "download or copy it again",
                         file.size()));
    else if (count > kMaxHeaderBytes - position)
      damaged("its header is longer than {}", formatSize(kMaxHeaderBytes));
    else if (!error && position + count > windowStart + window.size())
      slideWindow(count);
    if (error)
      return {};
    position += count;
    return std::span(window).subspan(position - count - windowStart, count);
  }

  void slideWindow(uint64_t count) {
    // The window starts small, since a shard's header is short and may be read over the network.
    uint64_t usual = std::clamp<uint64_t>(position, 1 << 14, 1 << 18);
    windowStart = position;
    window.resize(std::min(std::max(count, usual), file.size() - position));
    if (Status status = file.readAt(position, window); !status)
      error = status.error();
  }

  template <class T>
  T read() {
    T value{};
    if (auto bytes = take(sizeof value); !bytes.empty())
      std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

  template <class T = uint64_t>
  uint64_t readCount(std::string_view things, uint64_t limit) {
    uint64_t count = read<T>();
    if (count > limit)
      damaged("it claims {} {}, and the limit is {}", count, things, limit);
    return error ? 0 : count;
  }

  std::string readString(std::string_view things = "bytes in a text",
                         uint64_t limit = kMaxHeaderBytes) {
    auto bytes = take(readCount(things, limit));
    return {bytes.begin(), bytes.end()};
  }

  void readPreamble() {
    if (!std::ranges::equal(take(4), asBytes("GGUF")))
      refuse("is not a GGUF file: it does not start with the letters GGUF");
    auto version = read<uint32_t>();
    if (version != 0 && (version & 0xffff) == 0)
      refuse("is a big-endian GGUF file; use the little-endian one");
    if (version != 2 && version != 3)
      refuse(fmt::format("has GGUF version {}, but only 2 and 3 are supported; convert the model "
                         "again",
                         version));
  }

  int64_t readInteger(ValueType type) {
    switch (type) {
    case ValueType::U8:
      return read<uint8_t>();
    case ValueType::I8:
      return read<int8_t>();
    case ValueType::U16:
      return read<uint16_t>();
    case ValueType::I16:
      return read<int16_t>();
    case ValueType::U32:
      return read<uint32_t>();
    case ValueType::I32:
      return read<int32_t>();
    case ValueType::Bool:
      return read<uint8_t>() != 0;
    case ValueType::U64: // Values that wrap to negative are hashes, so only their bits matter.
    case ValueType::I64:
      return read<int64_t>();
    default:
      damaged("the value at byte {} has the unknown type {}", position,
              static_cast<uint32_t>(type));
      return 0;
    }
  }

  double readReal(ValueType type) {
    return type == ValueType::F32 ? read<float>() : read<double>();
  }

  template <class ReadElement>
  auto readElements(ReadElement readElement) {
    uint64_t count = readCount("elements in an array", elementsLeft);
    elementsLeft -= count;
    std::vector<decltype(readElement())> elements;
    while (elements.size() < count && !error)
      elements.push_back(readElement());
    return elements;
  }

  Metadata::Value readArray() {
    switch (auto type = read<ValueType>()) {
    case ValueType::Array:
      refuse("holds an array of arrays, which is not supported; convert the model again");
      return {};
    case ValueType::String:
      return readElements([&] { return readString(); });
    case ValueType::F32:
    case ValueType::F64:
      return readElements([&] { return readReal(type); });
    default:
      return readElements([&] { return readInteger(type); });
    }
  }

  Metadata::Value readValue() {
    switch (auto type = read<ValueType>()) {
    case ValueType::Array:
      return readArray();
    case ValueType::String:
      return readString();
    case ValueType::Bool:
      return readInteger(type) != 0;
    case ValueType::F32:
    case ValueType::F64:
      return readReal(type);
    default:
      return readInteger(type);
    }
  }

  void readKey(Metadata &metadata) {
    std::string key = readString("bytes in a key", kMaxNameBytes);
    if (metadata.contains(key))
      damaged("it repeats the key '{}'", key);
    metadata.set(std::move(key), readValue());
  }

  GgufTensor readTensor() {
    GgufTensor tensor{
        .name = readString("bytes in a tensor's name", kMaxNameBytes), .rows = 1, .columns = 1};
    uint64_t dimensions = readCount<uint32_t>("dimensions in a tensor", kMaxDimensions);
    for (uint64_t i = 0; i < dimensions && !error; ++i) {
      auto length = read<uint64_t>();
      if (length == 0 || length > kMaxTensorExtent / (tensor.rows * tensor.columns))
        damaged("tensor '{}' has an impossible dimension of {}", tensor.name, length);
      else if (i == 0)
        tensor.columns = length;
      else
        tensor.rows *= length;
    }
    tensor.type = read<uint32_t>();
    tensor.offset = read<uint64_t>();
    if (tensor.offset > kMaxTensorExtent)
      damaged("tensor '{}' lies far outside the file, at byte {}", tensor.name, tensor.offset);
    return tensor;
  }

  /// Makes the tensors' offsets absolute. The file counts them from the first aligned byte after
  /// the header.
  void placeTensors(GgufHeader &header) {
    int64_t alignment = header.metadata.integer("general.alignment", 32).value_or(0);
    if (alignment <= 0 || alignment > kMaxAlignment ||
        !std::has_single_bit(static_cast<uint64_t>(alignment))) {
      damaged("its general.alignment is not a power of two up to {}", kMaxAlignment);
      return;
    }
    for (GgufTensor &tensor : header.tensors) {
      if (tensor.offset % alignment != 0)
        damaged("tensor '{}' starts at {}, which is not a multiple of the alignment, {}",
                tensor.name, tensor.offset, alignment);
      tensor.offset += roundUp(header.bytes, alignment);
    }
  }

  const FileReader &file;
  std::optional<Error> error;
  uint64_t position = 0;
  uint64_t elementsLeft = kMaxArrayElements;
  std::vector<uint8_t> window;
  uint64_t windowStart = 0;
};

} // namespace

Result<GgufHeader> readGgufHeader(const FileReader &file) { return HeaderParser(file).parse(); }

Result<GgufHeader> readGgufHeader(const InputFile &file) {
  return readGgufHeader(FileReader(file));
}

std::string ggmlTypeName(uint32_t type) {
  static constexpr std::pair<uint32_t, std::string_view> kWithoutKernels[] = {
      {4, "Q4_2"},        {5, "Q4_3"},        {9, "Q8_1"},       {15, "Q8_K"},
      {24, "I8"},         {25, "I16"},        {26, "I32"},       {27, "I64"},
      {28, "F64"},        {31, "Q4_0_4_4"},   {32, "Q4_0_4_8"},  {33, "Q4_0_8_8"},
      {36, "IQ4_NL_4_4"}, {37, "IQ4_NL_4_8"}, {38, "IQ4_NL_8_8"}};
  if (const WeightType *known = findWeightType(type))
    return std::string(known->name);
  for (auto [id, name] : kWithoutKernels)
    if (id == type)
      return std::string(name);
  return fmt::format("number {}", type);
}

} // namespace ds4
