# Nothing below this folder may use LLVM or MLIR.
add_subdirectory(support)
add_subdirectory(format)
add_subdirectory(device)
add_subdirectory(engine)
add_subdirectory(draft)
add_subdirectory(text)
add_subdirectory(chat)
