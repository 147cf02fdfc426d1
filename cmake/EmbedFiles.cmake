# Writes {path, text} initializers for FILES to OUTPUT.
set(table "")
foreach(path IN LISTS FILES)
  file(READ ${path} text)
  string(APPEND table "{\"${path}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${table}")
