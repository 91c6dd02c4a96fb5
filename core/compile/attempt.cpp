#include "core/compile/attempt.hpp"

#include <algorithm>

#include "core/compile/diagnostics.hpp"
#include "core/compile/ptx.hpp"
#include "core/compile/signature.hpp"
#include "core/compile/survey.hpp"

namespace tilesmith {
namespace {

/// The number just before `phrase`, or 0: ptxas leaves out some fields that are zero.
std::int64_t number_before(std::string_view text, std::string_view phrase) {
  const std::size_t end = text.find(phrase);
  if (end == std::string_view::npos || end == 0) return 0;
  return ptx::number_of(text.substr(text.find_last_not_of("0123456789", end - 1) + 1));
}

/// Reads the resources of the kernel named `symbol` from the verbose log of ptxas.
KernelInfo parse_ptxas_log(std::string_view log, const std::string& symbol) {
  constexpr std::string_view kHeading = "Compiling entry function '";
  // With link-time optimisation, the linker compiles it once more.
  const std::size_t start = log.rfind(std::string(kHeading) + symbol + "'");
  if (start == std::string_view::npos) return {.symbol = symbol};
  // What a kernel calls in other files counts only once it is linked.
  const std::size_t linked = log.find("nvlink info    : Function properties for '" + symbol + "'");
  std::string_view own = log.substr(start + kHeading.size());
  own = own.substr(0, own.find(kHeading));
  const std::string_view whole = linked == std::string_view::npos ? own : log.substr(linked);
  return {.symbol = symbol,
          .registers = static_cast<int>(number_before(whole, " registers")),
          .spill_bytes = number_before(own, " bytes spill stores"),
          .static_shared_bytes = number_before(whole, " bytes smem")};
}

}  // namespace

bool lacks_device_runtime(const Binary& binary) {
  return std::ranges::any_of(binary.undefined, [](const std::string& name) {
    return name.starts_with("__cuda") || (name.starts_with("cuda") && std::isupper(name[4]) != 0);
  });
}

std::vector<std::string> name_expressions(const Program& program) {
  std::vector<std::string> expressions = program.entries;
  for (const std::string& entry : program.entries) expressions.push_back(signature_expression(entry));
  for (const std::string& symbol : program.symbols) expressions.push_back("&" + symbol);
  return expressions;
}

Binary describe_code(const Program& program, const std::string& code, const std::string& ptx,
                     const std::string& log,
                     const std::function<std::string(const std::string&)>& lowered_name) {
  Binary binary{.cubin = {code.begin(), code.end()}};
  for (const std::string& entry : program.entries) {
    KernelInfo& kernel = binary.kernels[entry] = parse_ptxas_log(log, lowered_name(entry));
    kernel.parameters = parse_signature(lowered_name(signature_expression(entry)));
  }
  for (const std::string& symbol : program.symbols) binary.symbols[symbol] = lowered_name("&" + symbol);
  survey_code(program, ptx, binary);
  binary.warnings = warnings_in(program, binary, log);
  return binary;
}

}  // namespace tilesmith
