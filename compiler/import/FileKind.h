// Tells users what they have in place of a model.
#pragma once

#include "runtime/support/File.h"

namespace ds4 {

enum class FileKind { Gguf, Safetensors };

/// Judges by the first bytes. The error says what the file is instead, and what to do.
Status checkFileKind(const InputFile &file, FileKind expected);

} // namespace ds4
