#include "core/compile/program.hpp"

#include "core/base/digest.hpp"
#include "core/base/serialize.hpp"
#include "core/compile/flags.hpp"
#include "core/compile/signature.hpp"
#include "core/compile/toolkit.hpp"

namespace tilesmith {

TILESMITH_JSON_ENUM(KernelParameter::Kind)
TILESMITH_JSON_FIELDS(KernelParameter, kind, bytes, is_pointer, is_const, tables, texture_reads)
TILESMITH_JSON_ENUM(VariableUse::Start)
TILESMITH_JSON_FIELDS(VariableUse, name, symbol, start, is_constant, is_read, is_written, fixed_bytes)
TILESMITH_JSON_FIELDS(KernelInfo, symbol, registers, spill_bytes, static_shared_bytes, parameters,
                      waits_for_previous, syncs_grid, variables, launches_kernels, texture_reads)
TILESMITH_JSON_ENUM(Compiler)
TILESMITH_JSON_FIELDS(Route, nvcc, constants, int128, relocatable)
TILESMITH_JSON_FIELDS(Binary, cubin, kernels, symbols, symbol_bytes, undefined, warnings, is_surveyed, route)
TILESMITH_JSON_FIELDS(Compiled, binary, errors, timed_out, seconds)

std::string Program::key() const {
  // Stored trials have this in their keys. It is the digest of a signature probe, which changes no kernel.
  constexpr const char* kSalt = "848a64d37901a2b70f1550b1b1474834";
  Json parts =
      Json::array({sources->digest, defines, entries, flags, target, symbols, kSalt, toolkit().identity});
  if (compiler != Compiler::automatic) parts.push_back(compiler);
  if (sources->is_users && !flags.empty()) {
    // Trials from when each flag was taken for one option may lack some macros.
    std::string one_each;
    for (const std::string& flag : flags) one_each += directive_in(flag);
    if (const std::string all = sort_flags(flags).directives; all != one_each) parts.push_back(all);
  }
  return digest(json_text(parts));
}

std::string Program::cache_key() const {
  static const std::string probe = digest(signature_probe());
  // Raise it when a user's source gives another Binary, or another error, for the same key.
  constexpr const char* kRevision = "2";
  return digest(key() + probe + (sources->is_users ? kRevision : "") +
                (may_use_nvcc() ? toolkit().nvcc_identity : ""));
}

void to_json(Json& json, const Program& value) {
  json = {{"sources", *value.sources}, {"defines", value.defines}, {"entries", value.entries},
          {"flags", value.flags},      {"target", value.target},   {"symbols", value.symbols},
          {"compiler", value.compiler}};
}

void from_json(const Json& json, Program& value) {
  value.sources = std::make_shared<const Sources>(json.at("sources").get<Sources>());
  json.at("defines").get_to(value.defines);
  json.at("entries").get_to(value.entries);
  json.at("flags").get_to(value.flags);
  json.at("target").get_to(value.target);
  value.symbols = json.value("symbols", std::vector<std::string>{});
  value.compiler = json.value("compiler", Compiler::automatic);
}

}  // namespace tilesmith
