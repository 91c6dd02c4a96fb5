#include "core/compile/survey.hpp"

#include <algorithm>
#include <set>

#include "core/base/lists.hpp"
#include "core/compile/ptx.hpp"
#include "core/compile/scan/outline.hpp"

namespace tilesmith {
namespace {

using Symbols = std::set<std::string_view>;

/// A cooperative launch leaves the address of the grid's barrier in this register and the next.
constexpr std::string_view kGridBarrier = "%envreg1";

/// How a block arrives at that barrier. It tells where the address passes through memory, as with -G.
constexpr std::string_view kGridArrival = "atom.add.release.gpu";

bool is_from_driver(std::string_view symbol) {
  static const scan::Words calls = scan::words_in("vprintf malloc free __assertfail");
  return calls.contains(symbol) || symbol.starts_with("__cuda_syscall") || symbol.starts_with("cudaGraph");
}

/// The strings of `printf` and `assert`, and the tables of the math library.
bool is_from_compiler(std::string_view symbol) {
  return symbol.starts_with('$') || symbol.starts_with("__unnamed") || symbol.starts_with("__cudart");
}

struct Access {
  bool reads = false, writes = false;
  bool escapes = false;  ///< Its address is stored or passed on, so anything may happen to it.
  std::int64_t fixed_bytes = 0;
};

bool is_surface_access(std::string_view opcode) {
  static const scan::Words names = scan::words_in("suld sust sured suq");
  return names.contains(opcode.substr(0, opcode.find('.')));
}

/// The registers whose values are used. Unoptimised code stores every result on its stack, which shows
/// nothing.
Symbols used_registers(const std::vector<ptx::Instruction>& code) {
  Symbols used;
  for (const auto& [opcode, operands] : code) {
    if (!operands.empty() && operands[0].name == "%SP") continue;
    for (const ptx::Operand& operand : operands) {
      if (operand.place > 0 || operand.is_address) used.insert(operand.name);
    }
  }
  return used;
}

/// Up to the last one that is used. A `tex` always gives four, and a `tld4` one of each of four texels.
std::size_t components_needed(const ptx::Instruction& read, const Symbols& used) {
  if (read.opcode.starts_with("tld4.")) return std::string_view("rgba").find(read.opcode.substr(5, 1)) + 1;
  std::size_t count = read.opcode.find(".v4.") != std::string_view::npos && read.operands.size() > 4 ? 4 : 0;
  while (count > 0 && !used.contains(read.operands[count - 1].name)) --count;
  return count;
}

/// Follows a kernel through all that it calls, and each variable's address through the registers.
class KernelWalk {
 public:
  KernelWalk(const ptx::Module& module, std::string_view kernel) : module_(module) { reach(kernel); }

  std::map<std::string_view, Access> accesses;
  bool waits = false, arrives = false, launches = false;
  /// The opcodes that read a texture, by the name of the parameter that it came in, or else by "".
  std::map<std::string_view, std::vector<std::string>> texture_reads;

 private:
  /// The variables that each name may point into.
  using Targets = std::map<std::string_view, Symbols>;

  void reach(std::string_view symbol) {
    launches = launches ||
               (symbol.starts_with("__cudaCDP") && symbol.find("LaunchDevice") != std::string_view::npos) ||
               symbol.starts_with("cudaLaunchDevice");
    if (const auto function = module_.functions.find(symbol); function != module_.functions.end()) {
      if (reached_.insert(symbol).second) walk(ptx::parse_body(function->second));
    } else if (module_.variables.contains(symbol) && accesses.try_emplace(symbol).second) {
      for (const std::string_view word : module_.variables.at(symbol).initializer) {
        reach(word);
        if (module_.variables.contains(word)) accesses[word].escapes = true;
      }
    }
  }

  void walk(const std::vector<ptx::Instruction>& code) {
    note_texture_reads(code);
    Targets targets;
    for (const auto& [opcode, operands] : code) {
      waits = waits || opcode == "griddepcontrol.wait";
      arrives = arrives || opcode.starts_with(kGridArrival);
      for (const ptx::Operand& operand : operands) {
        if (!operand.name.starts_with('%')) reach(operand.name);
        if (operand.name == kGridBarrier || accesses.contains(operand.name))
          targets[operand.name] = {operand.name};
      }
    }
    if (targets.empty()) return;
    while (spread(code, targets)) {
    }
    for (const ptx::Instruction& instruction : code) {
      if (!computes(instruction)) note_accesses(instruction, targets);
    }
  }

  void note_texture_reads(const std::vector<ptx::Instruction>& code) {
    std::map<std::string_view, std::string_view> parameters;  // That each register was loaded from.
    std::optional<Symbols> used;
    for (const ptx::Instruction& instruction : code) {
      const auto& [opcode, operands] = instruction;
      const auto address = std::ranges::find_if(operands, &ptx::Operand::is_address);
      if (address == operands.end()) continue;
      if (opcode.starts_with("ld.param")) {
        for (auto loaded = operands.begin(); loaded != address; ++loaded)
          parameters[loaded->name] = address->name;
      } else if (opcode.starts_with("tex.") || opcode.starts_with("tld4.")) {
        if (!used) used = used_registers(code);
        add_once(texture_reads[parameters[address->name]],
                 std::string(opcode) + "/" + std::to_string(components_needed(instruction, *used)));
      } else if (is_surface_access(opcode)) {
        add_once(texture_reads[""], std::string(opcode));
      }
    }
  }

  static bool computes(const ptx::Instruction& instruction) {
    return !instruction.opcode.starts_with("call") &&
           std::ranges::none_of(instruction.operands, &ptx::Operand::is_address);
  }

  /// What is computed from an address is one too, unless it is a comparison. True if that found more.
  static bool spread(const std::vector<ptx::Instruction>& code, Targets& targets) {
    bool grew = false;
    for (const ptx::Instruction& instruction : code) {
      if (!computes(instruction) || instruction.opcode.starts_with("set")) continue;
      for (const ptx::Operand& source : instruction.operands) {
        const auto known = targets.find(source.name);
        if (source.place == 0 || known == targets.end()) continue;
        for (const ptx::Operand& result : instruction.operands) {
          if (result.place != 0) break;
          for (const std::string_view variable : known->second)
            grew = targets[result.name].insert(variable).second || grew;
        }
      }
    }
    return grew;
  }

  void note_accesses(const ptx::Instruction& instruction, const Targets& targets) {
    const auto& [opcode, operands] = instruction;
    const bool loads = opcode.starts_with("ld") || opcode.starts_with("prefetch");
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const auto known = targets.find(operands[i].name);
      if (known == targets.end() || (!operands[i].is_address && operands[i].place == 0)) continue;
      const bool reads = loads || (opcode.starts_with("cp.") && operands[i].place > 0);
      for (const std::string_view variable : known->second) {
        Access& access = accesses[variable];
        (!operands[i].is_address ? access.escapes : reads ? access.reads : access.writes) = true;
        if (!loads || variable != operands[i].name) continue;
        const std::int64_t offset = i + 1 < operands.size() ? ptx::number_of(operands[i + 1].name) : 0;
        access.fixed_bytes = std::max(access.fixed_bytes, offset + ptx::bytes_of(opcode));
      }
    }
  }

  const ptx::Module& module_;
  Symbols reached_;
};

VariableUse::Start start_of(const Sources& sources, std::string_view symbol, const ptx::Variable& variable) {
  using enum VariableUse::Start;
  std::string name = ptx::source_name(symbol);
  name.erase(std::min(name.find('<'), name.size()));
  if (contains(sources.host_filled, name.substr(name.rfind(':') + 1))) return from_host;
  // Nothing outside a function can fill its static variable. PTX shows `= {0}` as no initializer.
  const bool is_initialised = !variable.initializer.empty() || symbol.starts_with("_ZZ") ||
                              scan::Outline(sources.files).initialises(name);
  return is_initialised ? initialised : blank;
}

}  // namespace

void survey_code(const Program& program, std::string_view ptx, Binary& binary) {
  const ptx::Module module = ptx::parse_module(ptx);
  for (const std::string_view symbol : module.externals) {
    if (!is_from_driver(symbol)) binary.undefined.push_back(ptx::source_name(symbol));
  }
  for (auto& [entry, kernel] : binary.kernels) {
    KernelWalk walk(module, kernel.symbol);
    kernel.waits_for_previous = walk.waits;
    kernel.launches_kernels = walk.launches;
    const std::string prefix = kernel.symbol + "_param_";
    for (const auto& [parameter, opcodes] : walk.texture_reads) {
      const std::size_t place =
          parameter.starts_with(prefix) ? ptx::number_of(parameter.substr(prefix.size())) : SIZE_MAX;
      for (const std::string& opcode : opcodes)
        add_once(
            place < kernel.parameters.size() ? kernel.parameters[place].texture_reads : kernel.texture_reads,
            opcode);
    }
    const Access barrier = walk.accesses[kGridBarrier];
    kernel.syncs_grid = barrier.writes || (barrier.escapes && walk.arrives);
    for (const auto& [symbol, access] : walk.accesses) {
      if (symbol == kGridBarrier || is_from_compiler(symbol)) continue;
      const ptx::Variable& variable = module.variables.at(symbol);
      kernel.variables.push_back({.name = ptx::source_name(symbol),
                                  .symbol = std::string(symbol),
                                  .start = start_of(*program.sources, symbol, variable),
                                  .is_constant = variable.is_constant,
                                  .is_read = access.reads || variable.is_constant,
                                  .is_written = (access.writes || access.escapes) && !variable.is_constant,
                                  .fixed_bytes = access.fixed_bytes});
    }
  }
  for (const auto& [name, symbol] : binary.symbols) {
    if (const auto variable = module.variables.find(symbol); variable != module.variables.end())
      binary.symbol_bytes[name] = variable->second.bytes;
  }
  binary.is_surveyed = true;
}

}  // namespace tilesmith
