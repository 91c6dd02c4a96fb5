#include "search/init/sketch.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <regex>

#include "core/base/error.hpp"
#include "core/base/files.hpp"
#include "core/base/interrupt.hpp"
#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "core/compile/definers.hpp"
#include "core/compile/ptx.hpp"
#include "core/compile/toolkit.hpp"
#include "core/kernel/device_info.hpp"
#include "core/kernel/texture.hpp"
#include "search/init/template_probe.hpp"

namespace tilesmith::init {
namespace {

using scan::template_arguments;

/// Tried in turn for the numbers that nothing gives, as a `static_assert` may refuse some.
constexpr std::array kTrialNumbers{"4", "32", "128", "1"};

bool is_literal(const std::string& value) {
  static const std::regex literal(R"(-?(0|[1-9]\d{0,17})|true|false)");
  return value.size() < 32 && std::regex_match(value, literal);
}

/// A variable whose lowered name spells out the type of `name`.
std::string type_probe(const std::string& name) {
  return fmt::format("::__tilesmith::__signature<decltype({})>", name);
}

/// Empty if the name is too long to demangle.
std::string probed_type(const Binary& binary, const std::string& name) {
  const std::string probe = ptx::source_name(binary.symbols.at(type_probe(name)));
  const std::vector<std::string> arguments = template_arguments(probe, "__signature");
  return arguments.empty() ? "" : arguments.front();
}

class Sketcher {
 public:
  Sketcher(const InitOptions& options, const Environment& environment)
      : options_(options),
        target_(typical_device(options.arch).target),
        pool_(environment.compile_options()) {}

  Sketch run() && {
    for (const std::string& text : options_.defines) {
      const std::size_t equals = text.find('=');
      if (!is_identifier(text.substr(0, equals)) || text.find('\n') != std::string::npos)
        throw InputError(fmt::format("--define '{}': write NAME=VALUE", text));
      given_[text.substr(0, equals)] = equals == std::string::npos ? "1" : text.substr(equals + 1);
    }
    read_source();
    pick_kernel();
    made_.uses = find_uses(*made_.sources, made_.head);
    const KernelInfo kernel = find_values();
    if (const auto reason = surface_refusal(made_.head.name, kernel)) fail(*reason);
    if (has_asked_) adopt_values(kernel);
    read_arguments(kernel);
    return std::move(made_);
  }

 private:
  [[noreturn]] void fail(const std::string& message) const {
    throw InputError(fmt::format("{}: {}", options_.source.string(), message));
  }

  std::vector<std::string> kernel_names() const { return transformed(made_.kernels, &KernelHead::name); }

  [[noreturn]] void fail_unknown(const std::string& name) const {
    fail(fmt::format("it has no kernel '{}'; {}", name, suggestion(name, kernel_names())));
  }

  void read_source() {
    const std::optional<std::string> text = read_file(options_.source);
    if (!text) fail("cannot read it; name a .cu file");
    text_ = *text;
    for (const auto& [name, value] : given_) macros_.push_back(fmt::format("#define {} {}", name, value));
    made_.sources =
        std::make_shared<const Sources>(read_sources(options_.source, options_.include_dirs, {}, macros_));
    made_.kernels = find_kernels(*made_.sources);
  }

  void pick_kernel() {
    const std::string name = options_.kernel.substr(0, options_.kernel.find('<'));
    if (made_.kernels.empty() && name.empty()) {
      if (const Compiled whole = compile({}); !whole.binary) fail("it does not compile:\n" + whole.errors);
      fail("it defines no __global__ function; if a macro makes one, name that with --kernel");
    }
    std::vector<std::string> matches;
    for (std::size_t place = 0; place < made_.kernels.size(); ++place) {
      const KernelHead& head = made_.kernels[place];
      const std::string number = std::to_string(place + 1);
      if (number != (name.empty() ? "1" : name) && !("::" + head.name).ends_with("::" + name)) continue;
      made_.head = head;
      matches.push_back(fmt::format("{} for {} at {}", number, head.name, head.place));
    }
    if (matches.size() > 1)
      fail(
          fmt::format("several kernels are named '{}'; give --kernel {}", name, fmt::join(matches, ", or ")));
    if (!matches.empty()) return;
    if (!is_identifier(name.substr(name.rfind(':') + 1))) fail_unknown(name);
    made_.head.name = name;  // A macro may make it, which only the compiler can tell.
  }

  /// The user's value comes first, then that of the source's own launch, and then the parameter's default.
  std::vector<Knob> template_knobs(const std::string& number, bool trusts_source) const {
    const std::string name = made_.head.short_name();
    const auto asked = template_arguments(options_.kernel, name);
    const auto spelt = transformed(template_arguments(text_, name),
                                   [this](const std::string& word) { return number_behind(text_, word); });
    const std::vector<std::string>& launched = trusts_source && !instance_.empty() ? instance_ : spelt;
    std::vector<Declared> parameters = made_.head.template_parameters;
    parameters.resize(std::max(parameters.size(), asked.size()));
    std::vector<Knob> knobs;
    for (std::size_t place = 0; place < parameters.size(); ++place) {
      const Declared& parameter = parameters[place];
      const bool is_type =
          kinds_ && place < kinds_->is_type.size()
              ? kinds_->is_type[place]
              : parameter.text.starts_with("class") || parameter.text.starts_with("typename");
      Knob knob{.name = parameter.name};
      const auto is_in_fallback = [&](const Knob& earlier) {
        return has_word(parameter.fallback, earlier.name);
      };
      const bool has_default =
          !parameter.fallback.empty() || (parameter.text.empty() && kinds_ && place >= kinds_->required);
      if (place < asked.size()) {
        knob.value = asked[place];
      } else if (given_.contains(knob.name)) {
        knob.value = given_.at(knob.name);
      } else if (place < launched.size() && (trusts_source || is_literal(launched[place]))) {
        knob.value = launched[place];
      } else if (is_literal(parameter.fallback) || (trusts_source && !parameter.fallback.empty() &&
                                                    std::ranges::none_of(knobs, is_in_fallback))) {
        knob.value = parameter.fallback;
      } else if (has_default) {
        break;  // The compiler fills in this default, and those after it.
      } else {
        knob.value = !is_type ? number : kinds_ ? kinds_->type : "float";
        knob.is_guess = true;
      }
      knob.is_fixed = knob.name.empty() || !is_literal(knob.value);
      knobs.push_back(std::move(knob));
    }
    return knobs;
  }

  /// If the text shows another count of parameters than the compiler does, they get names by their places.
  void ask_for_kinds() {
    has_asked_ = true;
    const TemplateProbe probe(made_.head);
    Compiled compiled;
    do {
      choose_knobs(kTrialNumbers.front(), true);
      compiled = compile({}, {TemplateProbe::kAnswers}, probe.code());
    } while (!compiled.binary && learn_macros(compiled.errors));
    if (compiled.binary)
      kinds_ = probe.read(compiled.binary->symbols.at(type_probe(TemplateProbe::kAnswers)));
    std::vector<Declared>& written = made_.head.template_parameters;
    const auto is_pack = [](const Declared& parameter) {
      return parameter.text.find("...") != std::string::npos;
    };
    if (!kinds_ || kinds_->is_type.size() <= written.size() || std::ranges::any_of(written, is_pack)) return;
    written.clear();
    while (written.size() < kinds_->is_type.size())
      written.push_back({{.name = fmt::format("TEMPLATE_{}", written.size() + 1)}});
  }

  /// The kernel's symbol has each value with its type, also where the source gave a name or a formula.
  void adopt_values(const KernelInfo& kernel) {
    const auto arguments = template_arguments(ptx::source_name(kernel.symbol), made_.head.short_name());
    for (std::size_t place = 0; place < std::min(arguments.size(), made_.knobs.size()); ++place) {
      Knob& knob = made_.knobs[place];
      const std::optional<CompiledValue> compiled = read_compiled_value(arguments[place]);
      if (!compiled || knob.is_macro) continue;
      knob.value = compiled->value;
      knob.cast = compiled->enumeration;
      knob.is_fixed = knob.name.empty();
    }
  }

  void choose_knobs(const std::string& number, bool trusts_source) {
    made_.knobs = template_knobs(number, trusts_source);
    const auto add_macro = [this](const std::string& name, const std::string& value, bool is_guess) {
      if (!contains(made_.knobs, name, &Knob::name))
        made_.knobs.push_back({.name = name, .value = value, .is_guess = is_guess, .is_macro = true});
    };
    for (const auto& [name, value] : given_) add_macro(name, value, false);
    for (const auto& [name, value] : made_.uses.numbers) add_macro(name, value, false);
    for (const std::string& name : undefined_)
      add_macro(name, is_used_as_type(*made_.sources, name) ? "float" : number, true);
  }

  /// A trial leaves the types of its numbers to the compiler.
  enum class Form { plain, trial, for_config };

  std::string entry(Form form = Form::plain) const {
    const KernelHead& head = made_.head;
    std::vector<std::string> values;
    for (const Knob& knob : made_.knobs) {
      std::string value = form == Form::for_config && !knob.is_fixed ? "{" + knob.name + "}" : knob.value;
      const bool is_deduced = values.size() < head.template_parameters.size() &&
                              has_word(head.template_parameters[values.size()].text, "auto");
      if (form == Form::trial && is_literal(value) && !is_deduced) value = any_value(value, knob.is_guess);
      if (!knob.is_macro)
        values.push_back(knob.cast.empty() ? value : fmt::format("{}({})", knob.cast, value));
    }
    if (!values.empty() || !head.template_parameters.empty())
      return fmt::format("{}<{}>", head.name, fmt::join(values, ", "));
    if (!is_overloaded_ && std::ranges::count(made_.kernels, head.name, &KernelHead::name) < 2)
      return head.name;
    return fmt::format("(void (*)({})){}", fmt::join(transformed(head.parameters, &Declared::text), ", "),
                       head.name);
  }

  Compiled compile(std::vector<std::string> entries, const std::vector<std::string>& typed = {},
                   const std::string& code = "") {
    return compile_with_macros({.sources = has_asked_ ? std::make_shared<const Sources>(
                                                            with_code(*made_.sources, kAnyValueCode + code))
                                                      : made_.sources,
                                .entries = std::move(entries),
                                .target = target_,
                                .symbols = transformed(typed, type_probe)});
  }

  Compiled compile_with_macros(Program program) {
    for (const Knob& knob : made_.knobs) {
      if (knob.is_macro) program.defines[knob.name] = knob.value;
    }
    const std::shared_future<Compiled> compiled = pool_.submit(program);
    while (compiled.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready)
      throw_if_interrupted();
    return compiled.get();
  }

  /// Only what is spelt as macros and Kernel Tuner's parameters are. Defining a misspelt variable would hide
  /// a bug.
  bool learn_macros(const std::string& errors) {
    static const std::regex undefined(
        R"re(identifier "(_?[A-Z][A-Z0-9_]*|(?:block|tile)_size(?:_[xyz])?)" is undefined)re");
    const std::size_t known = undefined_.size();
    for (std::sregex_iterator at(errors.begin(), errors.end(), undefined), end; at != end; ++at)
      add_once(undefined_, at->str(1));
    return undefined_.size() > known;
  }

  /// A launch may compute its template arguments, or leave them to be deduced. nvcc shows what they came to.
  bool learn_instance() {
    if (toolkit().nvcc.empty() || std::ranges::none_of(made_.knobs, &Knob::is_guess) ||
        made_.head.template_parameters.empty() || std::exchange(has_sought_instance_, true))
      return false;
    const Compiled whole = compile_with_macros({.sources = std::make_shared<const Sources>(read_whole_sources(
                                                    options_.source, options_.include_dirs, macros_)),
                                                .target = "compute" + target_.substr(target_.find('_')),
                                                .compiler = Compiler::nvcc});
    if (!whole.binary) return false;
    const std::string code(whole.binary->cubin.begin(), whole.binary->cubin.end());
    for (const auto& [symbol, body] : ptx::parse_module(code).functions) {
      const std::string function = ptx::source_name(symbol);
      if (instance_.empty() && function.starts_with("void " + made_.head.name + "<"))
        instance_ = template_arguments(function, made_.head.short_name());
    }
    return !instance_.empty();
  }

  /// Adds the files nearby that define what the source only declares.
  bool learn_linked_files(const std::string& errors) {
    if (errors.find("declared but not defined") == std::string::npos || !made_.sources->linked.empty())
      return false;
    made_.sources = std::make_shared<const Sources>(
        read_relocatable_sources(options_.source, options_.include_dirs, {}, macros_));
    return !made_.sources->linked.empty() && tried_.erase(values_text()) > 0;
  }

  /// A function of the source or of CUDA, such as `norm`, may have the kernel's name.
  bool learn_overload(const std::string& errors) {
    return errors.find("pick one with a cast") != std::string::npos && !made_.head.place.empty() &&
           !std::exchange(is_overloaded_, true);
  }

  /// Leaves the knobs at values with which the kernel compiles.
  KernelInfo find_values() {
    if (!has_asked_ && !made_.head.template_parameters.empty()) ask_for_kinds();
    const Form form = has_asked_ ? Form::trial : Form::plain;
    std::string failure;
    for (const char* number : kTrialNumbers) {
      for (const bool trusts_source : {true, false}) {  // Its names may mean nothing outside their place.
        Compiled compiled;
        do {
          choose_knobs(number, trusts_source);
          if (!tried_.insert(values_text()).second) break;
          compiled = compile({entry(form)});
        } while (!compiled.binary &&
                 ((!compiled.errors.starts_with("`entry`") && learn_macros(compiled.errors)) ||
                  learn_overload(compiled.errors) || learn_linked_files(compiled.errors) ||
                  (trusts_source && learn_instance())));
        if (compiled.binary) return compiled.binary->kernels.at(entry(form));
        if (!has_asked_ &&
            compiled.errors.find("function template") != std::string::npos) {  // A macro hides it.
          ask_for_kinds();
          return find_values();
        }
        if (failure.empty())
          failure =
              fmt::format("{} does not compile:\n{}", values_text(), without_any_values(compiled.errors));
      }
    }
    if (made_.head.place.empty() && !made_.kernels.empty() &&
        failure.find("no such kernel") != std::string::npos)
      fail_unknown(made_.head.name);
    fail(fmt::format(
        "{}\nName a header's folder with -I, and give a macro or a template parameter with -D NAME=VALUE. "
        "--kernel takes template arguments too, as in 'NAME<__half, 4>'.{}",
        failure,
        made_.kernels.size() < 2 ? ""
                                 : fmt::format(" It picks one of: {}", fmt::join(kernel_names(), ", "))));
  }

  std::string values_text() const {
    std::string text = entry();
    for (const Knob& knob : made_.knobs) {
      if (knob.is_macro) text += fmt::format(" -D{}={}", knob.name, knob.value);
    }
    return text;
  }

  void read_arguments(const KernelInfo& kernel) {
    std::vector<std::string> typed{"+" + entry()};
    for (const VariableUse& variable : kernel.variables) {
      if (variable.is_read && !variable.is_written && variable.start != VariableUse::Start::initialised)
        typed.push_back(variable.name);
    }
    const Compiled compiled = compile({}, typed);
    if (!compiled.binary) fail(fmt::format("cannot find the types of {}:\n{}", entry(), compiled.errors));

    // "void (*)(int, float*)" has its parameters in the second pair of brackets.
    const std::string pointer = probed_type(*compiled.binary, typed[0]);
    if (pointer.empty())
      fail(fmt::format("the types of {} are too long to read; write its config by hand", entry()));
    const auto types = template_arguments("list<" + pointer.substr(pointer.find(')') + 2), "list");
    std::vector<Declared> declared = made_.head.parameters;
    if (declared.size() != types.size()) declared.assign(types.size(), {});  // A macro or a pack hides some.
    for (std::size_t place = 0; place < types.size(); ++place) {
      KernelParameter traits = kernel.parameters.at(place);
      // A function that is not inlined may do the reading.
      if (traits.texture_reads.empty() && has_word(declared[place].text, "cudaTextureObject_t"))
        traits.texture_reads = kernel.texture_reads;
      made_.arguments.push_back({declared[place], types[place], std::move(traits)});
    }
    for (std::size_t place = 1; place < typed.size(); ++place) {
      made_.arguments.push_back({.declared = {{.name = typed[place]}},
                                 .type = probed_type(*compiled.binary, typed[place]),
                                 .is_variable = true});
    }
    made_.entry = entry(Form::for_config);
    made_.static_shared_bytes = kernel.static_shared_bytes;
    made_.syncs_grid = kernel.syncs_grid;
  }

  const InitOptions& options_;
  std::string target_, text_;
  CompilePool pool_;
  std::map<std::string, std::string> given_;
  std::vector<std::string> macros_;  ///< A `#define` line for each of `given_`.
  std::vector<std::string> undefined_;
  std::vector<std::string> instance_;  ///< The template arguments of one that the host code launches.
  std::set<std::string> tried_;
  bool has_asked_ = false, has_sought_instance_ = false, is_overloaded_ = false;
  std::optional<TemplateProbe::Kinds> kinds_;
  Sketch made_;
};

}  // namespace

Sketch sketch_kernel(const InitOptions& options, const Environment& environment) {
  return Sketcher(options, environment).run();
}

}  // namespace tilesmith::init
