// Chooses how a program is compiled. The first attempt is always the plain one, so it costs nothing to a
// source that needs no other.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <mutex>
#include <regex>
#include <set>

#include "core/base/lists.hpp"
#include "core/base/stopwatch.hpp"
#include "core/compile/attempt.hpp"
#include "core/compile/collisions.hpp"
#include "core/compile/compiler.hpp"
#include "core/compile/diagnostics.hpp"
#include "core/compile/flags.hpp"
#include "core/compile/predefined.hpp"
#include "core/compile/template_entries.hpp"
#include "core/compile/toolkit.hpp"

namespace tilesmith {
namespace {

constexpr const char* kHowToGetNvcc =
    "install the CUDA toolkit's nvcc and a host compiler, and put nvcc on PATH or name it in CUDACXX";

/// A portable library names the type wherever it finds GCC. Knowing that spares it a failed attempt.
bool expects_int128(const Sources& sources) {
  return sources.files.contains(kPredefinedFile) && std::ranges::any_of(sources.files, [](const auto& file) {
           return file.second.find("int128") != std::string::npos;
         });
}

/// One compiler's attempts, each with what the errors of the one before call for.
class Course {
 public:
  Course(const Program& program, bool with_nvcc) : program_(program) {
    route_.nvcc = with_nvcc ? "nvcc" : "";
    route_.int128 = !with_nvcc && expects_int128(*program.sources);
    last_ = attempt();
    while (!last_.binary && program.sources->is_users && adjust()) {
      Attempt next = attempt();
      if (next.binary || first_error(next.log) != first_error(last_.log)) collisions_.merge(suspects_);
      last_ = std::move(next);
    }
  }

  const std::string& log() const { return last_.log; }
  bool succeeded() const { return last_.binary.has_value(); }
  bool needs_linking() const { return succeeded() && lacks_device_runtime(*last_.binary); }

  /// `notes` join the warnings.
  Compiled result(std::vector<std::string> notes = {}) const {
    if (!succeeded()) return {.errors = errors()};
    Binary binary = *last_.binary;
    binary.route = {binary.route.nvcc, route_.constants, route_.int128, route_.relocatable};
    for (const auto& [name, place] : collisions_) {
      notes.push_back(
          fmt::format("{}: the source has a '{}' of its own. The parameter is a global constant here, which "
                      "that one hides",
                      place, name));
    }
    std::ranges::copy(sort_flags(program_.flags).notes, std::back_inserter(notes));
    binary.warnings.insert(binary.warnings.end(), notes.begin(), notes.end());
    return {.binary = std::move(binary)};
  }

  std::string errors() const {
    std::string text = explain_failure(program_, log());
    for (const auto& [name, place] : macros_at_errors(program_, first_error(log()))) {
      if (const auto reason = fixed_by_entry(program_, name)) return *reason;
      if (!collisions_.contains(name) && !is_fixed_by_kernel(program_, name)) continue;
      if (is_final(program_, log())) break;
      text += fmt::format(
          "\nThe parameter '{}' collides with a declaration of that name, at {}; remove the declaration to "
          "tune "
          "its value, or else rename the parameter or leave it out of `defines`",
          name, collisions_.contains(name) ? collisions_.at(name) : place);
    }
    return text;
  }

 private:
  Attempt attempt() const {
    Program completed = program_;
    completed.entries = completed_entries(program_, route_.constants);
    Attempt made = (route_.nvcc.empty() ? run_nvrtc : run_nvcc)(completed, route_);
    if (!made.binary) return made;
    const std::map<std::string, KernelInfo> kernels = std::exchange(made.binary->kernels, {});
    for (std::size_t i = 0; i < program_.entries.size(); ++i)
      made.binary->kernels[program_.entries[i]] = kernels.at(completed.entries[i]);
    return made;
  }

  bool adjust() {
    suspects_.clear();
    if (route_.nvcc.empty() && !route_.int128 && log().find("--device-int128") != std::string::npos)
      return route_.int128 = true;
    if (!route_.relocatable && log().find("requires separate compilation mode") != std::string::npos)
      return route_.relocatable = true;
    if (is_final(program_, log())) return false;
    for (const auto& [name, place] : macros_at_errors(program_, log())) {
      if (contains(route_.constants, name) || !seems_declared(*program_.sources, name) ||
          is_fixed_by_kernel(program_, name) || fixed_by_entry(program_, name))
        continue;
      route_.constants.push_back(name);
      suspects_.emplace(name, place);
    }
    return !suspects_.empty();
  }

  const Program& program_;
  Route route_;
  Attempt last_;
  std::map<std::string, std::string> suspects_, collisions_;  ///< The place of each parameter's first error.
};

bool stop_at_one_directive(const Course& nvrtc, const Course& nvcc) {
  const std::string place = error_directive_place(nvrtc.log());
  return !place.empty() && place == error_directive_place(nvcc.log());
}

/// Each compiler also stumbles over what only the other accepts. An error that both see is a real one.
std::string errors_of_both(const Course& nvrtc, const Course& nvcc) {
  const auto is_seen_by = [](const Course& other, const Course& own) {
    const std::string error = first_error(own.log());
    return other.log().find(error.substr(0, error.find(": ") + 1)) != std::string::npos;
  };
  const std::string first = first_error(nvrtc.log()), second = first_error(nvcc.log());
  if (nvcc.log().find("host compiler") != std::string::npos)
    return fmt::format("{}\nnvcc could not be tried ({}); {}", nvrtc.errors(), second, kHowToGetNvcc);
  const std::string header = lacked_header(nvcc.log());
  if (is_seen_by(nvcc, nvrtc) || stop_at_one_directive(nvrtc, nvcc) ||
      (!header.empty() && first.find(header) != std::string::npos))
    return nvrtc.errors();
  if (is_seen_by(nvrtc, nvcc) || !header.empty() || first.find("catastrophic") != std::string::npos)
    return nvcc.errors();
  return fmt::format("{}\nnvcc fails too: {}", nvrtc.errors(), second);
}

/// The errors of NVRTC that nvcc has repeated. Other candidates that stop at one need not wait for nvcc.
class RepeatedErrors {
 public:
  void note(const Program& program, const Course& nvrtc, const Course& nvcc) {
    const std::scoped_lock lock(mutex_);
    if (key(program, nvrtc) == key(program, nvcc) || stop_at_one_directive(nvrtc, nvcc))
      keys_.insert(key(program, nvrtc));
  }

  bool has(const Program& program, const Course& nvrtc) {
    const std::scoped_lock lock(mutex_);
    return keys_.contains(key(program, nvrtc));
  }

 private:
  /// The wording counts, as the line may also have what only nvcc accepts. Quotes differ between candidates.
  static std::string key(const Program& program, const Course& course) {
    static const std::regex quoted(R"("[^"]*")");
    const std::string error = std::regex_replace(first_error(course.log()), quoted, "");
    return Program{.sources = program.sources}.cache_key() + error;
  }

  std::mutex mutex_;
  std::set<std::string> keys_;
};

/// With nvcc's macros, a source may take a branch that only nvcc can compile.
std::string predefined_note(const Program& program) {
  std::vector<std::string> names;
  for (const auto& [name, value] : predefined_macros(*program.sources)) names.push_back(name);
  if (names.empty()) return "";
  return fmt::format(
      "\nThe source tests {}, so it takes the branches that nvcc would. If another branch does the same "
      "work, choose it with a flag such as -U{}",
      fmt::join(names, ", "), names.front());
}

/// Empty unless the source tests a macro that nvcc would find in the flags, and that is taken for a value.
std::string lost_macro(const Program& program) {
  const SortedFlags flags = sort_flags(program.flags);
  for (const auto& [name, flag] : flags.names_in_values) {
    if (flags.sets(name) || program.defines.contains(name) || !tests_macro(*program.sources, name)) continue;
    return fmt::format(
        "{0} may define {1}, which the source tests, or have it in a value; give -D{1} a flag of its own, or "
        "write a value's commas as \\,",
        flag, name);
  }
  return "";
}

Compiled compile_with_either(const Program& program) {
  if (std::string error = program.sources->is_users ? lost_macro(program) : ""; !error.empty())
    return {.errors = std::move(error)};
  const bool has_nvcc = !toolkit().nvcc.empty();
  const auto with_nvcc = [&](const std::string& cause) -> Compiled {
    if (!has_nvcc) return {.errors = fmt::format("nvcc is needed, as {}; {}", cause, kHowToGetNvcc)};
    return Course(program, true).result({fmt::format("nvcc compiled it, as {}", cause)});
  };
  if (!program.sources->linked.empty())
    return with_nvcc(fmt::format("it is linked with {}", fmt::join(program.sources->linked, ", ")));
  if (program.compiler == Compiler::nvcc) return with_nvcc("`compiler` asks for it");
  const Course nvrtc(program, false);
  if (nvrtc.needs_linking()) {
    if (program.may_use_nvcc()) return with_nvcc("it is linked with the device runtime");
    return {.errors =
                "it calls the device runtime, which only nvcc links; use it in a [[kernel]] without compiler "
                "= \"nvrtc\""};
  }
  // An `#error` may be there to tell the compilers apart.
  if (nvrtc.succeeded() || (is_final(program, nvrtc.log()) && error_directive_place(nvrtc.log()).empty()))
    return nvrtc.result();
  if (!program.may_use_nvcc()) return {.errors = nvrtc.errors() + predefined_note(program)};
  if (!has_nvcc) {
    return {.errors = fmt::format("{}{}{}\nIf this source builds with nvcc, {}", nvrtc.errors(),
                                  absent_headers_note(program), predefined_note(program), kHowToGetNvcc)};
  }
  static RepeatedErrors repeated;
  if (repeated.has(program, nvrtc)) return {.errors = nvrtc.errors() + absent_headers_note(program)};
  const Course nvcc(program, true);
  if (!nvcc.succeeded()) repeated.note(program, nvrtc, nvcc);
  if (!nvcc.succeeded()) return {.errors = errors_of_both(nvrtc, nvcc) + absent_headers_note(program)};
  return nvcc.result({"nvcc compiled it, as NVRTC cannot: " + first_error(nvrtc.log())});
}

}  // namespace

Compiled compile_here(const Program& program) {
  const Stopwatch watch;
  Compiled compiled = compile_with_either(program);
  compiled.seconds = watch.seconds();
  return compiled;
}

}  // namespace tilesmith
