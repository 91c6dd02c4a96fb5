#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <boost/core/demangle.hpp>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <utility>

#include "tracer/value_file.hpp"

namespace tilesmith::trace {
namespace {

bool begins_like(const std::string& module, std::initializer_list<const char*> names) {
  const std::string file = std::filesystem::path(module).filename();
  return std::ranges::any_of(names, [&](const char* name) { return file.starts_with(name); });
}

/// Without the compiler's suffix for a part or a copy of the function, such as ".cold".
std::string readable(const char* symbol) {
  if (symbol == nullptr) return "";
  const std::string name(symbol, std::strcspn(symbol, "."));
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

/// The symbols and the line tables of a program or library. A file that cannot be read has none.
class DebugInfo {
 public:
  explicit DebugInfo(const std::string& file)
      : module_(dwfl_report_elf(session_.get(), file.c_str(), file.c_str(), -1, 0, /*add_p_vaddr=*/true)) {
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
    frame.function = readable(dwfl_module_addrname(module_, frame.offset));
    path.push_back(std::move(frame));
    return path;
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

  static constexpr Dwfl_Callbacks kCallbacks{.find_debuginfo = dwfl_standard_find_debuginfo};
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_{dwfl_begin(&kCallbacks), dwfl_end};
  Dwfl_Module* module_;
  std::map<Dwarf_Die*, std::vector<Inlined>> inlined_;  ///< By unit.
};

}  // namespace

void resolve_symbols(std::vector<CallPath>& paths) {
  ::unsetenv("DEBUGINFOD_URLS");  // Or libdw would ask those servers about each file that has no lines.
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

}  // namespace tilesmith::trace
