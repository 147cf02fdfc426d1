// Helps to define a hook: a function that replaces another library's, since ours is preloaded.
#pragma once

#include <dlfcn.h>

#define DS4_HOOK extern "C" [[gnu::visibility("default")]]

/// Names the function that a hook replaces. `library` is a handle for `dlsym`.
#define DS4_ORIGINAL(library, function)                                                            \
  reinterpret_cast<decltype(&::function)>(dlsym(library, #function))
