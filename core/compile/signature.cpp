#include "core/compile/signature.hpp"

#include <fmt/format.h>

#include <charconv>

namespace tilesmith {

FileMap embedded_core_kernels();

const std::string& signature_probe() {
  static const std::string text = embedded_core_kernels().at("compile/signature_probe.cuh");
  return text;
}

std::string signature_expression(const std::string& entry) {
  return fmt::format("&::__tilesmith::__signature<decltype(::__tilesmith::__parameters_of({}))>", entry);
}

std::vector<KernelParameter> parse_signature(std::string_view lowered_name) {
  constexpr std::string_view kUnsigned = "Lj";  // How an `unsigned` template argument begins.
  constexpr unsigned kTable = 1 << 24;
  std::vector<KernelParameter> parameters;
  for (std::size_t at = 0; (at = lowered_name.find(kUnsigned, at)) != std::string_view::npos;) {
    at += kUnsigned.size();
    unsigned code = 0;
    std::from_chars(lowered_name.data() + at, lowered_name.data() + lowered_name.size(), code);
    parameters.push_back({.kind = static_cast<KernelParameter::Kind>(code % 8),
                          .bytes = code % kTable / 32,
                          .is_pointer = (code & 8) != 0,
                          .is_const = (code & 16) != 0,
                          .tables = static_cast<int>(code / kTable)});
  }
  return parameters;
}

}  // namespace tilesmith
