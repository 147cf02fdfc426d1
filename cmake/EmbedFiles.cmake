# This script writes the file OUTPUT, with a C++ initializer {path, text} for each of FILES. Each
# text comes with its length, since counting it would exceed clang's limit on constant evaluation.
set(table "")
foreach(path IN LISTS FILES)
  file(READ ${path} text)
  string(LENGTH "${text}" length)
  string(APPEND table "{\"${path}\", {R\"embedded(${text})embedded\", ${length}}},\n")
endforeach()
file(WRITE ${OUTPUT} "${table}")
