#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "core/compile/flags.hpp"
#include "core/config/t1/parts.hpp"

namespace tilesmith::t1 {
namespace {

namespace fs = std::filesystem;

/// Kernel Tuner also looks one folder up.
void translate_source(const Field& file, const fs::path& folder, Translation& out) {
  for (const fs::path& path : {fs::path(file.as_string()), ".." / fs::path(file.as_string())}) {
    if (std::error_code ignored; fs::is_regular_file(folder / path, ignored))
      return out.set("source", path.string(), file);
  }
  file.fail(
      fmt::format("cannot find {}; paths are relative to this file", (folder / file.as_string()).string()));
}

void translate_options(const Field& options, Translation& out) {
  std::vector<std::string> flags, dirs, notes;
  for (const std::string& flag : join_operands(transformed(options.items(), &Field::as_string), &notes)) {
    const auto is = [&](std::initializer_list<const char*> prefixes) {
      return std::ranges::any_of(prefixes, [&](const char* prefix) { return flag.starts_with(prefix); });
    };
    if (is({"-I", "--include-path=", "-isystem=", "--system-include="})) {
      dirs.push_back(header_path_in(flag));
    } else if (is({"-arch", "--gpu-architecture", "-gencode", "--generate-code"})) {
      out.note(options, flag + " is dropped, as the architecture follows the GPU");
    } else if (is({"-std", "--std"}) &&
               (flag.ends_with("03") || flag.ends_with("11") || flag.ends_with("14"))) {
      flags.emplace_back("-std=c++17");  // The least that the standard headers' stand-ins need.
    } else if (!is({"-O1", "-O2",
                    "-O3"})) {  // These are for nvcc's host compiler, and too common for a note.
      flags.push_back(flag);
    }
  }
  for (const std::string& note : notes) out.note(options, note);
  if (!flags.empty()) out.set("flags", flags, options);
  if (!dirs.empty()) out.set("include_dirs", dirs, options);
}

/// The kernel's name, with a hole for each parameter in it.
std::string entry_of(const Field& spec, const Names& names) {
  std::string name = spec.at("KernelName").as_string(), entry, word;
  const auto types = transformed(spec.items_of("KernelTypeNames"), &Field::as_string);
  if (!types.empty()) name += fmt::format("<{}>", fmt::join(types, ", "));
  for (const char letter : name + " ") {
    if (is_identifier(word + letter)) {
      word += letter;
    } else {
      entry += (names.is_param(word) ? "{" + word + "}" : word) + letter;
      word.clear();
    }
  }
  entry.pop_back();
  return entry;
}

/// Other tuners round a true division down.
std::string size_text(const Field& size) {
  std::string text = size.as_expression().text();
  for (std::size_t slash = text.find('/'); slash != std::string::npos; slash = text.find('/', slash + 2)) {
    if (text[slash + 1] != '/') return "int(" + text + ")";
  }
  return text;
}

/// A launch's sizes along one axis, as expressions.
struct Axis {
  std::string block, grid;
  Field block_origin, grid_origin;
};

/// Kernel Tuner ignores LocalSize, and takes its block from parameters with fixed names.
bool has_kernel_tuners_block(const Field& spec, const Names& names) {
  for (std::size_t place = 0; place < 3; ++place) {
    if (names.is_param(fmt::format("block_size_{}", "xyz"[place]))) continue;
    const auto local = spec.at("LocalSize").find(std::string(1, "XYZ"[place]));
    if ((local ? size_text(*local) : "1") != (place == 0 ? "256" : "1")) return false;
  }
  return true;
}

/// To Kernel Tuner, GlobalSize is only a placeholder that the schema demands. To KTT, it is the grid.
bool problem_size_gives_grid(const Field& spec, const Names& names, Translation& out) {
  const auto problem = spec.find("ProblemSize"), global = spec.find("GlobalSize");
  if (!problem) return false;
  if (!global || spec.find("GridDivX") || spec.find("GridDivY") || spec.find("GridDivZ")) return true;
  const bool is_derived = std::ranges::any_of(global->members(), [](const Field& size) {
    return size_text(size).find("ProblemSize") != std::string::npos;
  });
  if (is_derived || !has_kernel_tuners_block(spec, names)) {
    out.note(*global, "this gives the grid, as in KTT; to divide ProblemSize instead, add a GridDivX");
    return false;
  }
  out.note(*global, "this is ignored; as in Kernel Tuner, the grid is ProblemSize divided by the block");
  return true;
}

Axis axis_of(const Field& spec, std::size_t place, bool divides) {
  const std::string letter(1, "XYZ"[place]);
  const auto local = spec.at("LocalSize").find(letter);
  Axis axis{local ? size_text(*local) : "1", "1", local.value_or(spec), spec};
  if (divides) {
    const std::vector<Field> sizes = spec.items_of("ProblemSize");
    if (place >= sizes.size()) return axis;
    std::vector<std::string> divisors = transformed(spec.items_of("GridDiv" + letter), size_text);
    if (divisors.empty()) divisors.push_back(axis.block);
    for (std::string& divisor : divisors) {
      if (divisors.size() > 1 && !is_identifier(divisor)) divisor = fmt::format("({})", divisor);
    }
    axis.grid = fmt::format("ceil_div({}, {})", size_text(sizes[place]), fmt::join(divisors, " * "));
    axis.grid_origin = spec.find("GridDiv" + letter).value_or(sizes[place]);
  } else if (const auto global = spec.at("GlobalSize").find(letter)) {
    const auto type = spec.find("GlobalSizeType");
    const bool counts_threads = type && type->as_choice({"OpenCL", "CUDA", "Vulkan"}) == "OpenCL";
    axis.grid =
        counts_threads ? fmt::format("ceil_div({}, {})", size_text(*global), axis.block) : size_text(*global);
    axis.grid_origin = *global;
  }
  return axis;
}

void translate_launch(const Field& spec, const Names& names, const Arguments& arguments, Translation& out) {
  // Only a listed launch can pass a buffer that is in constant memory too.
  out.set("launches/0/entry", entry_of(spec, names), spec.at("KernelName"));
  out.set("launches/0/args", arguments.passed, spec.at("Arguments"));
  for (const Parameter& param : names.params) out.set("defines/" + param.name, param.name, spec);
  const auto define_as_kernel_tuner = [&](const std::string& name, const std::string& text,
                                          const Field& origin) {
    if (spec.find("ProblemSize") && !names.is_param(name)) out.set("defines/" + name, text, origin);
  };
  const bool divides = problem_size_gives_grid(spec, names, out);
  for (std::size_t place = 0; place < 3; ++place) {
    const Axis axis = axis_of(spec, place, divides);
    out.set(fmt::format("launches/0/block/{}", place), axis.block, axis.block_origin);
    out.set(fmt::format("launches/0/grid/{}", place), axis.grid, axis.grid_origin);
    define_as_kernel_tuner(fmt::format("block_size_{}", "xyz"[place]), axis.block, axis.block_origin);
    define_as_kernel_tuner(fmt::format("grid_size_{}", "xyz"[place]), axis.grid, axis.grid_origin);
  }
  define_as_kernel_tuner("kernel_tuner", "1", spec);

  const auto shared = spec.find("SharedMemory");
  std::string bytes = shared ? size_text(*shared) : "0";
  if (arguments.shared_bytes > 0) bytes = fmt::format("({}) + {}", bytes, arguments.shared_bytes);
  if (bytes != "0") out.set("launches/0/shared_memory", bytes, shared.value_or(spec));
}

}  // namespace

void translate_kernel(const Field& spec, const Names& names, const fs::path& folder, Translation& out) {
  if (const Field language = spec.at("Language"); fold_spelling(language.as_string()) != "cuda")
    language.fail(
        fmt::format("only CUDA kernels can be run, and this is {}", shorten(language.as_string(), 60)));
  translate_source(spec.at("KernelFile"), folder, out);
  out.note_unknown_keys(
      spec, {"Language", "KernelName", "KernelFile", "KernelTypeNames", "CompilerOptions", "GlobalSize",
             "GlobalSizeType", "LocalSize", "ProblemSize", "GridDivX", "GridDivY", "GridDivZ", "SharedMemory",
             "Arguments", "ReferenceArguments", "Device", "SimulationInput", "Profiling", "BenchmarkName"});
  if (const auto device = spec.find("Device")) out.note(*device, "this is ignored; --device picks the GPU");
  if (const auto input = spec.find("SimulationInput"))
    out.note(*input, "this is ignored; --replay names a recording");
  if (const auto options = spec.find("CompilerOptions")) translate_options(*options, out);
  translate_launch(spec, names, translate_arguments(spec, names, out), out);
}

}  // namespace tilesmith::t1
