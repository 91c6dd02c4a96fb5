#include "tracer/symbols.hpp"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <boost/core/demangle.hpp>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "tracer/own_file_only.hpp"

namespace tilesmith::trace {
namespace {

bool begins_like(const std::string& module, std::initializer_list<const char*> names) {
  const std::string file = std::filesystem::path(module).filename();
  return std::ranges::any_of(names, [&](const char* name) { return file.starts_with(name); });
}

/// Without the compiler's suffix for a part or a copy of the function, such as ".cold", and without its
/// version.
std::string readable(const char* symbol) {
  if (symbol == nullptr) return "";
  const std::string name(symbol, std::strcspn(symbol, ".@"));
  return name.starts_with("_Z") ? boost::core::demangle(name.c_str()) : name;
}

const char* text_of(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&entry, name, &attribute));
}

Dwarf_Word number_of(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(&entry, name, &attribute), &number);
  return number;
}

/// A stretch of code that was inlined by `call`.
struct Inlined {
  Dwarf_Addr start, end;
  Dwarf_Die call;
};

/// The innermost come first. dwarf_getscopes would miss those in a lambda, whose code lies outside that of
/// the function around it.
void list_inlined(Dwarf_Die entry, std::vector<Inlined>& list) {
  Dwarf_Die child;
  for (int end = dwarf_child(&entry, &child); end == 0; end = dwarf_siblingof(&child, &child))
    list_inlined(child, list);
  if (dwarf_tag(&entry) != DW_TAG_inlined_subroutine) return;
  Dwarf_Addr base = 0, start = 0, end = 0;
  for (std::ptrdiff_t next = 0; (next = dwarf_ranges(&entry, next, &base, &start, &end)) > 0;)
    list.push_back({start, end, entry});
}

/// Or libdw would ask those servers about each file that has no lines.
void stay_offline() {
  ::unsetenv("DEBUGINFOD_URLS");
}

constexpr Dwfl_Callbacks kAnyDebugFile{.find_debuginfo = dwfl_standard_find_debuginfo};

struct Symbol {
  GElf_Addr start, end;
  const char* name;
  bool is_global;
};

/// The symbols and the line tables of a program or library. A file that cannot be read has none.
class DebugInfo {
 public:
  explicit DebugInfo(const std::string& file, const Dwfl_Callbacks& callbacks = kAnyDebugFile)
      : session_(dwfl_begin(&callbacks), dwfl_end),
        module_(dwfl_report_elf(session_.get(), file.c_str(), file.c_str(), -1, 0, /*add_p_vaddr=*/true)) {
    dwfl_report_end(session_.get(), nullptr, nullptr);
  }

  /// A frame for each call that is inlined at `frame`, and then one for the function that holds them.
  CallPath frames_at(Frame frame) {
    CallPath path;
    if (Dwarf_Die* unit = unit_at(frame.offset)) {
      const auto move_to = [&](const char* file, int line) {
        const char* folder = text_of(*unit, DW_AT_comp_dir);
        frame.line = file != nullptr ? line : 0;
        frame.file = frame.line > 0 ? std::filesystem::path(folder != nullptr ? folder : "") / file : "";
      };
      Dwarf_Line* row = dwarf_getsrc_die(unit, frame.offset);
      if (int line = 0; dwarf_lineno(row, &line) == 0) move_to(dwarf_linesrc(row, nullptr, nullptr), line);
      Dwarf_Files* files = nullptr;
      dwarf_getsrcfiles(unit, &files, nullptr);
      const auto [inlined, is_new] = inlined_.try_emplace(unit);
      if (is_new) list_inlined(*unit, inlined->second);
      for (auto& [start, end, call] : inlined->second) {
        if (frame.offset < start || frame.offset >= end) continue;
        const char* symbol = text_of(call, DW_AT_linkage_name);
        frame.function = readable(symbol != nullptr ? symbol : text_of(call, DW_AT_name));
        path.push_back(frame);
        move_to(dwarf_filesrc(files, number_of(call, DW_AT_call_file), nullptr, nullptr),
                static_cast<int>(number_of(call, DW_AT_call_line)));
      }
    }
    path.push_back(with_function(std::move(frame)));
    return path;
  }

  /// dwfl_module_addrname would go through all symbols each time, and a library can have half a million.
  Frame with_function(Frame frame) {
    if (!functions_) {
      functions_ = symbols_of(STT_FUNC);
      std::ranges::sort(*functions_, {},
                        [](const Symbol& one) { return std::pair(one.start, one.is_global); });
    }
    const auto later = std::ranges::upper_bound(*functions_, frame.offset, {}, &Symbol::start);
    const bool is_inside = later != functions_->begin() && frame.offset < std::prev(later)->end;
    frame.function = is_inside ? readable(std::prev(later)->name) : "";
    return frame;
  }

  std::vector<Symbol> symbols_of(int type) const {
    std::vector<Symbol> symbols;
    for (int i = 1, count = dwfl_module_getsymtab(module_); i < count; ++i) {
      GElf_Sym symbol;
      GElf_Addr address = 0;
      const char* name = dwfl_module_getsym_info(module_, i, &symbol, &address, nullptr, nullptr, nullptr);
      if (name != nullptr && GELF_ST_TYPE(symbol.st_info) == type && symbol.st_shndx != SHN_UNDEF)
        symbols.push_back(
            {address, address + symbol.st_size, name, GELF_ST_BIND(symbol.st_info) != STB_LOCAL});
    }
    return symbols;
  }

 private:
  /// dwfl_module_addrdie needs a table of ranges, which clang does not write.
  Dwarf_Die* unit_at(Dwarf_Addr address) const {
    Dwarf_Addr bias = 0;
    Dwarf_Die* unit = dwfl_module_nextcu(module_, nullptr, &bias);
    while (unit != nullptr && dwarf_haspc(unit, address) != 1)
      unit = dwfl_module_nextcu(module_, unit, &bias);
    return unit;
  }

  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  Dwfl_Module* module_;
  std::optional<std::vector<Symbol>> functions_;        ///< By address.
  std::map<Dwarf_Die*, std::vector<Inlined>> inlined_;  ///< By unit.
};

}  // namespace

void resolve_symbols(std::vector<CallPath>& paths) {
  stay_offline();
  std::map<std::string, DebugInfo> modules;
  std::map<std::pair<std::string, std::uint64_t>, CallPath> known;
  for (CallPath& path : paths) {
    for (const Frame& frame : std::exchange(path, {})) {
      const std::string& module = frame.module;
      if (begins_like(module, {"libcuda.", "libcupti.", "tracer.so"})) continue;
      // These have no lines. They take seconds to read, or give the name of a nearby function.
      if (module.empty() ||
          begins_like(module, {"libcublas", "libcudnn", "libtorch", "libc.", "libstdc++."})) {
        path.push_back(frame);
        continue;
      }
      CallPath& named = known[{module, frame.offset}];
      if (named.empty()) named = modules.try_emplace(module, module).first->second.frames_at(frame);
      path.insert(path.end(), named.begin(), named.end());
    }
  }
}

std::vector<CallPath> named_frames(const std::vector<Frame>& frames) {
  stay_offline();
  std::map<std::string, DebugInfo> modules;
  std::vector<CallPath> named;
  for (const Frame& frame : frames) {
    if (!frame.module.starts_with('/')) {
      named.push_back({frame});
      continue;
    }
    DebugInfo& module = modules.try_emplace(frame.module, frame.module).first->second;
    // Their lines would take seconds to read, and mean little to the program's author.
    const bool skips_lines = begins_like(frame.module, {"libc.", "libm.", "ld-", "libstdc++.", "libtorch",
                                                        "libpython", "python", "tracer.so", "hooks.so"});
    named.push_back(skips_lines ? CallPath{module.with_function(frame)} : module.frames_at(frame));
  }
  return named;
}

std::uint64_t variable_address(const std::string& file, std::string_view name) {
  const DebugInfo module(file, kOwnFileOnly);
  for (const Symbol& symbol : module.symbols_of(STT_OBJECT)) {
    if (symbol.name == name) return symbol.start;
  }
  return 0;
}

}  // namespace tilesmith::trace
