// Recognizes files that are mistaken for a model, such as unfinished downloads, to explain the
// error.
#pragma once

#include "compiler/import/FileReader.h"

namespace ds4 {

enum class FileKind { Gguf, Safetensors };

/// Checks the file's name and first bytes. The error says what the file is instead, and what to do.
Status checkFileKind(const FileReader &file, FileKind expected);

/// Fails if `path` does not exist because of an unfinished download or a broken link.
Status explainAbsence(const Path &path);

/// Whether the end of `file` looks like space that was allocated and never written.
bool endsInZeros(const FileReader &file);

} // namespace ds4
