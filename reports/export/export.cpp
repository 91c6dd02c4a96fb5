#include "reports/export/export.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "core/base/outputs.hpp"
#include "core/base/text.hpp"
#include "core/compile/flags.hpp"
#include "core/compile/scan/words.hpp"
#include "core/compile/standalone.hpp"
#include "reports/export/c_interface.hpp"
#include "reports/export/code_text.hpp"
#include "reports/export/edited_sources.hpp"
#include "reports/export/python_module.hpp"
#include "reports/export/skeleton.hpp"
#include "reports/export/summary.hpp"

namespace tilesmith::exports {
namespace {

namespace fs = std::filesystem;

constexpr const char* kManifest = "export.json";

/// It names a header, a CMake target and a Python package too.
bool is_usable_name(const std::string& name) {
  // CMake's own targets, PyTorch's namespaces, and the headers of C and POSIX that this one would hide.
  static const scan::Words taken = scan::words_in(
      "all clean help install package test aten cuda alloca complex ctype dirent dlfcn elf endian error "
      "fcntl features fenv "
      "glob inttypes libintl limits link locale malloc math memory poll pthread regex sched search semaphore "
      "setjmp signal "
      "stdarg stdbool stddef stdint stdio stdlib string strings syscall threads time uchar unistd values "
      "wait wchar wctype");
  return is_identifier(name) && !name.starts_with('_') && !is_reserved(name) && !taken.contains(name);
}

std::string library_name(const Options& options) {
  if (options.name.empty()) {
    std::string name = (fs::absolute(options.out) / ".").lexically_normal().parent_path().filename();
    std::ranges::replace(name, '-', '_');
    return is_usable_name(name) ? name : "tuned_kernels";
  }
  if (!is_usable_name(options.name)) {
    throw InputError(
        fmt::format("--name: '{}' cannot name a library; start with a letter, use letters, digits and _, and "
                    "avoid keywords and the names of system headers",
                    options.name));
  }
  return options.name;
}

fs::path tidy(const std::string& name) {
  return fs::path(name).relative_path().lexically_normal();
}

/// A kernel's folder: its cubin, any PTX, and the source that they were compiled from.
FileMap kernel_files(const Kernel& kernel) {
  const Program& program = kernel.program;
  const Route& route = kernel.binary.route;
  FileMap sources = standalone_source(program, route), files;
  const fs::path root = include_root(sources);
  // nvcc's files include each other by their places, so its main text stays among them.
  const std::string main = route.nvcc.empty()
                               ? sources.extract(kCandidateFile).mapped()
                               : fmt::format("#include \"{}\"\n", (root / kCandidateFile).string());
  for (const auto& [name, text] : sources)
    files[(kernel.folder / root / tidy(name)).lexically_normal().string()] = text;

  const std::string options = route.nvcc.empty() ? fmt::format("-default-device -I{}{}", root.string(),
                                                               route.int128 ? " --device-int128" : "")
                                                 : "--expt-relaxed-constexpr --extended-lambda";
  const SortedFlags flags = sort_flags(program.flags);
  std::string heading =
      fmt::format("// {}\n// {} compiled this with -arch={} {} {}, for:\n", comment(kernel.candidate.text()),
                  route.nvcc.empty() ? "NVRTC" : comment(route.nvcc), program.target, options,
                  comment(fmt::to_string(fmt::join(route.nvcc.empty() ? flags.nvrtc : flags.nvcc, " "))));
  for (const std::string& entry : program.entries) heading += "//   " + comment(entry) + "\n";
  for (std::size_t unit = 1; unit <= program.sources->linked.size(); ++unit)
    heading += fmt::format("// It was linked, with -rdc=true, to {}.\n", (root / unit_file(unit)).string());
  files[kernel.folder + "/kernel.cu"] = heading + main;
  files[kernel.folder + "/kernel.cubin"].assign(kernel.binary.cubin.begin(), kernel.binary.cubin.end());
  if (kernel.ptx)
    files[kernel.folder + "/kernel.ptx"].assign(kernel.ptx->cubin.begin(),
                                                std::ranges::find(kernel.ptx->cubin, 0));
  return files;
}

/// Whether the library needs this file of the runtime.
bool is_needed(const Bundle& bundle, const std::string& path) {
  static const scan::Words for_pipelines = scan::words_in("pipeline row_copier streamer"),
                           for_networks = scan::words_in("network prefetcher safetensors");
  const std::string stem = fs::path(path).stem().string();
  if (for_pipelines.contains(stem)) return !bundle.pipelines.empty();
  return !for_networks.contains(stem) || !bundle.networks.empty();
}

/// The files that are too large to hold in memory, each with its original.
using Copies = std::map<std::string, fs::path>;

Copies copies_of(const Bundle& bundle) {
  Copies copies;
  for (const Network& network : bundle.networks) {
    if (network.weights_file) copies[network.exported_weights()] = *network.weights_file;
  }
  return copies;
}

FileMap files_of(const Bundle& bundle) {
  FileMap files = write_c_interface(bundle);
  for (const auto& [path, text] : skeleton()) {
    if ((path.starts_with("src/") && is_needed(bundle, path)) || path.starts_with("python/"))
      files[path] = skeleton_file(path, bundle.name);
  }
  std::string sources, bundles, weights;
  for (const auto& [path, original] : copies_of(bundle)) weights += "\n  " + path;
  for (const auto& [path, text] : files) {
    if (path.ends_with(".cpp")) sources += "\n  " + path;
    if (path.starts_with("bundle/")) bundles += "\n  " + path;
  }
  for (const Layer& layer : bundle.layers) {
    for (const Kernel& kernel : layer.kernels) files.merge(kernel_files(kernel));
  }
  for (const Pipeline& pipeline : bundle.pipelines) {
    if (pipeline.gather) files.merge(kernel_files(*pipeline.gather));
  }
  files["python/__init__.py"] = write_python_module(bundle);
  files["CMakeLists.txt"] =
      skeleton_file("cmake/project.cmake", bundle.name,
                    {{"@BUNDLES@", bundles}, {"@SOURCES@", sources}, {"@WEIGHTS@", weights}});
  files["cmake/embed.cmake"] = skeleton_file("cmake/embed.cmake", bundle.name);
  files[bundle.name + "Config.cmake"] = skeleton_file("cmake/package.cmake", bundle.name);
  files["README.md"] = skeleton_file("README.md.in", bundle.name, {{"@PROVENANCE@", provenance(bundle)}});
  return files;
}

std::set<std::string> files_of_earlier_export(const fs::path& folder) {
  const Json manifest = Json::parse(read_file(folder / kManifest).value_or(""), nullptr, false);
  std::set<std::string> names;
  if (!manifest.is_object() || !manifest.contains("tilesmith_files")) return names;
  names.insert(kManifest);
  for (const Json& entry : manifest["tilesmith_files"]) {
    if (!entry.is_string()) continue;
    const fs::path path = fs::path(entry.get<std::string>()).lexically_normal();
    if (path.is_relative() && !path.empty() && *path.begin() != "..") names.insert(path.string());
  }
  return names;
}

void remove_empty_parents(const fs::path& folder, fs::path name) {
  do {
    name = name.parent_path();
  } while (!name.empty() && ::rmdir((folder / name).c_str()) == 0);
}

/// Writes `files` and `copies` into `folder`, with an export.json of `summary` and their names. The files
/// that an earlier export listed there go. If one of those was edited, or any other file is in the way, that
/// is an InputError and nothing changes. Gives the notes of `Outputs`.
std::vector<std::string> replace_export(const fs::path& folder, const FileMap& files, const Copies& copies,
                                        Json summary) {
  const std::set<std::string> earlier = files_of_earlier_export(folder);
  std::set<std::string> names{kManifest};
  for (const auto& [name, bytes] : files) names.insert(name);
  for (const auto& [name, original] : copies) names.insert(name);
  Outputs outputs(folder, "export");
  for (const std::string& name : earlier) outputs.claim(name, [](std::string_view /*head*/) { return true; });
  for (const std::string& name : names) {
    if (!earlier.contains(name)) outputs.claim(name);
  }

  for (const std::string& name : earlier) {
    if (names.contains(name)) continue;
    outputs.remove(name);
    remove_empty_parents(folder, name);
  }
  // The list comes first, so that the next export knows every file of one that was cut short.
  summary["tilesmith_files"] = names;
  outputs.write(kManifest, json_text(summary, 2) + "\n");
  for (const auto& [name, bytes] : files) outputs.write(name, bytes);
  for (const Copies::value_type& copy : copies)
    outputs.stream(copy.first,
                   [&](std::ostream& out) { out << std::ifstream(copy.second, std::ios::binary).rdbuf(); });
  return outputs.notes();
}

}  // namespace

Bundle export_run(const Options& options, const Environment& environment) {
  const Store store(options.run, Store::Access::read);
  Bundle bundle = gather_bundle(store, library_name(options), options.only, environment);
  for (const std::string& file : edited_sources(options.run, store, bundle.problems)) {
    bundle.notes.push_back(
        file +
        " has changed since it was tuned, and this export has the old code; run `tune` again for the new");
  }
  std::ranges::move(replace_export(options.out, files_of(bundle), copies_of(bundle), summary_json(bundle)),
                    std::back_inserter(bundle.notes));
  return bundle;
}

}  // namespace tilesmith::exports
