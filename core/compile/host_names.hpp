#pragma once

#include <string_view>

// What only host code can use, by name.

namespace tilesmith {

/// True for a header of C++, C or POSIX that has no stand-in, such as "vector" or "unistd.h".
bool is_standard_host_header(std::string_view header);

/// True for those, and for a library's header such as "cublas_v2.h".
bool is_host_header(std::string_view header);

/// True for a header of PyTorch, pybind11 or Python, which a kernel's file has for its launcher.
bool is_framework_header(std::string_view header);

/// True for a namespace such as `torch`.
bool is_host_namespace(std::string_view name);

/// True for a macro that registers a launcher, such as `PYBIND11_MODULE`.
bool is_framework_macro(std::string_view name);

/// True for a type, an object or a keyword such as `FILE`, `stderr`, `cublasHandle_t` or `throw`.
bool is_host_word(std::string_view word);

/// True for a function such as `fopen` or `cudaMalloc`.
bool is_host_function(std::string_view name);

/// True for a name such as `vector` or `cout`, which is taken for the standard's after `using namespace std`.
bool is_well_known_in_std(std::string_view name);

}  // namespace tilesmith
