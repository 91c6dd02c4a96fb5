#include <fmt/format.h>

#include <boost/algorithm/string/erase.hpp>
#include <regex>
#include <sstream>

#include "core/base/lists.hpp"
#include "core/compile/attempt.hpp"
#include "core/compile/diagnostics.hpp"
#include "core/compile/flags.hpp"
#include "core/compile/frameworks.hpp"
#include "core/compile/scratch_folder.hpp"
#include "core/compile/standalone.hpp"
#include "core/compile/toolkit.hpp"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kNameVariable = "__tilesmith_name_";

/// nvcc cannot be asked for a lowered name. But the PTX of a variable that holds an address shows it.
std::string name_variables(const std::vector<std::string>& expressions) {
  std::string text = "#line 1 \"__nv_name_map\"\n";  // As NVRTC calls it.
  for (std::size_t i = 0; i < expressions.size(); ++i) {
    text += fmt::format("extern \"C\" {{ __device__ const void* {}{} = (const void*)({}); }}\n",
                        kNameVariable, i, expressions[i]);
  }
  return text;
}

/// Removes those variables from the PTX, and gives the name that each held.
std::map<std::size_t, std::string> take_names(std::string& ptx) {
  std::map<std::size_t, std::string> names;
  std::istringstream lines(std::exchange(ptx, ""));
  for (std::string line; std::getline(lines, line);) {
    const std::size_t start = line.find(kNameVariable), sign = line.find(" = ");
    if (start == std::string::npos || sign == std::string::npos) {
      ptx += line + '\n';
      continue;
    }
    const std::size_t first = line.find_last_of(" (") + 1;
    names[std::stoul(line.substr(start + kNameVariable.size()))] =
        line.substr(first, line.find_first_of(");", first) - first);
  }
  return names;
}

std::string release_of(const std::string& ptx) {
  constexpr std::string_view kLabel = ", release ";
  const std::size_t start = ptx.find(kLabel);
  if (start == std::string::npos) return "nvcc";
  return "nvcc " + ptx.substr(start + kLabel.size(), ptx.find(',', start + 1) - start - kLabel.size());
}

class NvccRun {
 public:
  NvccRun(const Program& program, const Route& route)
      : program_(program),
        route_(route),
        flags_(sort_flags(program.flags)),
        expressions_(name_expressions(program)) {}

  Attempt run() && {
    std::optional<Binary> binary = build();
    return {std::move(binary), std::move(log_)};
  }

 private:
  std::optional<Binary> build() {
    const std::size_t units = 1 + program_.sources->linked.size();
    const bool wants_ptx = program_.target.starts_with("compute_");
    if (wants_ptx && units > 1) return refuse("several source files cannot be linked into PTX");
    static const std::regex plain(R"([\w=,.+:-]+)");
    for (const std::string& flag : flags_.nvcc) {  // nvcc gives its options to a shell.
      if (!std::regex_match(flag, plain))
        return refuse(fmt::format("'{}' cannot be passed on; remove it", flag));
    }
    write_sources();
    std::string all_ptx;
    std::vector<std::string> link{"-dlink", "-cubin", "--resource-usage", "-o", "linked.cubin"};
    for (std::size_t unit = 0; unit < units; ++unit) {
      const std::string stem = fmt::format("unit{}", unit);
      const std::optional<std::string> ptx = compile_to_ptx(unit, stem + ".ptx");
      if (!ptx || (!wants_ptx && !nvcc({"-cubin", "-Xptxas=-v", stem + ".ptx", "-o", stem + ".cubin"})))
        return std::nullopt;
      all_ptx += *ptx;
      link.push_back(stem + ".cubin");
    }
    const bool links = is_relocatable() && !wants_ptx;
    const bool wants_lto = links && units > 1 && flags_.optimises_at_link;
    const bool has_lto = wants_lto && link_optimised(units);
    if (links && !has_lto && !nvcc(link)) return std::nullopt;
    const auto code =
        wants_ptx ? all_ptx + '\0' : read_file(folder_.path() / (links ? "linked.cubin" : "unit0.cubin"));
    if (!code || names_.size() < expressions_.size()) return refuse("these `flags` give no machine code");
    Binary binary = describe_code(program_, *code, all_ptx, log_, [this](const std::string& expression) {
      return names_.at(index_in(expressions_, expression));
    });
    if (links) binary.undefined.clear();
    if (lacks_device_runtime(binary)) return refuse("the device runtime cannot be linked into PTX");
    if (wants_lto && !has_lto)
      binary.warnings.push_back("the files are linked without -dlto, as that fails: " +
                                first_error(lto_log_));
    binary.route.nvcc = release_of(all_ptx);
    return binary;
  }

  std::nullopt_t refuse(const std::string& reason) {
    log_ = "nvcc fatal : " + reason;
    return std::nullopt;
  }

  bool is_relocatable() const {
    return flags_.is_relocatable || route_.relocatable || !program_.sources->linked.empty();
  }

  void write_sources() {
    FileMap files = standalone_source(program_, route_);
    files.at(kCandidateFile) += name_variables(expressions_);
    root_ = include_root(files);
    for (const auto& [name, text] : files) {
      const fs::path path = (folder_.path() / root_ / name).lexically_normal();
      fs::create_directories(path.parent_path());
      write_atomically(path, text, /*flush=*/false);
    }
    // Through links, as a folder's own name may mean something to nvcc's shell.
    for (const std::string& target : framework_folders(*program_.sources)) {
      const std::string link = fmt::format("framework{}", include_flags_.size());
      fs::create_directory_symlink(target, folder_.path() / link);
      include_flags_.push_back("-isystem=" + link);
    }
    include_flags_.push_back("-Xcompiler=-idirafter," + root_.string());
  }

  std::vector<std::string> compile_command(const char* phase, std::size_t unit,
                                           const std::string& output) const {
    std::vector<std::string> command{
        phase, "--expt-relaxed-constexpr", "--extended-lambda", root_ / unit_file(unit), "-o", output};
    command.insert(command.end(), include_flags_.begin(), include_flags_.end());
    return command;
  }

  /// It runs the linker itself, because nvcc looks for libnvvm only where a system's toolkit has it.
  bool link_optimised(std::size_t units) {
    const fs::path root = fs::canonical(toolkit().nvcc).parent_path().parent_path();
    std::vector<std::string> link{
        root / "bin/nvlink", "--arch=" + program_.target, "-dlto", "-v", "-Xptxas=-v", "-o", "linked.cubin",
        "-lcudadevrt"};
    for (const char* folder : {"lib", "lib64", "targets/x86_64-linux/lib", "targets/sbsa-linux/lib"})
      link.push_back("-L" + (root / folder).string());
    link.push_back("-nvvmpath=" + (fs::exists(root / "nvvm/lib64") ? root / "nvvm" : root).string());
    static const std::regex for_ptxas("-Xptxas=.*|--?maxrregcount=.*");
    for (const std::string& flag : flags_.nvcc) {
      const std::string spelt = std::regex_replace(flag, std::regex("^--ptxas-options"), "-Xptxas");
      if (std::regex_match(spelt, for_ptxas)) link.push_back(spelt);
    }
    for (std::size_t unit = 0; unit < units; ++unit) {
      std::vector<std::string> command =
          compile_command("-ltoir", unit, link.emplace_back(fmt::format("unit{}.ltoir", unit)));
      command.emplace_back("-dlto");
      if (!nvcc(command, lto_log_)) return false;
    }
    lto_log_.clear();  // It repeats the compiler's warnings.
    if (!folder_.run(link, lto_log_)) return false;
    log_ += lto_log_;
    return true;
  }

  std::optional<std::string> compile_to_ptx(std::size_t unit, const std::string& output) {
    if (!nvcc(compile_command("-ptx", unit, output))) return std::nullopt;
    std::string ptx = read_file(folder_.path() / output).value_or("");
    boost::erase_all(ptx, folder_.path().string() + "/");  // In the line information.
    names_.merge(take_names(ptx));
    write_atomically(folder_.path() / output, ptx, /*flush=*/false);
    return ptx;
  }

  bool nvcc(std::vector<std::string> command) { return nvcc(std::move(command), log_); }

  bool nvcc(std::vector<std::string> command, std::string& log) {
    command.insert(command.begin(),
                   {toolkit().nvcc, "-arch=" + program_.target, "-Wno-deprecated-gpu-targets"});
    if (is_relocatable()) command.emplace_back("-rdc=true");
    command.insert(command.end(), flags_.nvcc.begin(), flags_.nvcc.end());
    return folder_.run(command, log);
  }

  const Program& program_;
  const Route& route_;
  SortedFlags flags_;
  std::vector<std::string> expressions_, include_flags_;
  std::map<std::size_t, std::string> names_;
  ScratchFolder folder_;
  fs::path root_;
  std::string log_, lto_log_;
};

}  // namespace

Attempt run_nvcc(const Program& program, const Route& route) {
  return NvccRun(program, route).run();
}

}  // namespace tilesmith
