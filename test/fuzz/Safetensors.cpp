// Fuzzes the reader of safetensors headers.
#include "compiler/import/Safetensors.h"

#include "test/fuzz/Fuzzer.h"

void ds4::fuzz(std::string_view input) {
  // The input is also tried behind a correct length prefix, which most mutations would break.
  uint64_t size = input.size();
  std::string framed = std::string(reinterpret_cast<char *>(&size), sizeof size).append(input);
  for (std::string_view contents : {input, std::string_view(framed)})
    if (Result<GgufHeader> header = readSafetensorsHeader(*FileSet().open(fileWith(contents))))
      for (const GgufTensor &tensor : header->tensors)
        require(tensor.columns > 0 && tensor.rows <= kMaxTensorExtent / tensor.columns);
}
