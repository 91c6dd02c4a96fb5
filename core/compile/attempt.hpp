#pragma once

#include <functional>

#include "core/compile/program.hpp"

namespace tilesmith {

/// One run of one compiler.
struct Attempt {
  std::optional<Binary> binary;
  std::string log;
};

Attempt run_nvrtc(const Program& program, const Route& route);

/// Needs `toolkit().nvcc`. It also links, if the program has several files.
Attempt run_nvcc(const Program& program, const Route& route);

/// True if it calls the device runtime, as a launch from the device does, and is not yet linked to it.
bool lacks_device_runtime(const Binary& binary);

/// The expressions whose lowered names `describe_code` asks for. A template is instantiated by being named.
std::vector<std::string> name_expressions(const Program& program);

/// `code` is a cubin or PTX, and `log` has what ptxas said with -v.
Binary describe_code(const Program& program, const std::string& code, const std::string& ptx,
                     const std::string& log,
                     const std::function<std::string(const std::string&)>& lowered_name);

}  // namespace tilesmith
