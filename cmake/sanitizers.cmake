# The flags of build-sanitized/, which holds both the unit tests and the fuzzers. They need Clang.
# Relative paths let ccache serve another checkout.
cmake_path(RELATIVE_PATH CMAKE_CURRENT_LIST_DIR BASE_DIRECTORY ${PROJECT_BINARY_DIR} OUTPUT_VARIABLE lists)
add_compile_options(
  -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -g1 -gdwarf-4
  # The rest halves the time to compile.
  -fno-sanitize=vptr,function -fsanitize-address-use-after-return=never -fsanitize-address-outline-instrumentation
  -fsanitize-ignorelist=${lists}/unchecked.txt
  -fsanitize-coverage-ignorelist=${lists}/unguided.txt
  "SHELL:-Xclang -fno-pch-timestamp" -fdebug-compilation-dir=.
  # Abseil comes built without sanitizers, and with the symbol names of GCC.
  -DNDEBUG_SANITIZER -fclang-abi-compat=17
  # Warnings are the job of GCC and of the linter.
  -w)
add_link_options(-fsanitize=address,undefined)
