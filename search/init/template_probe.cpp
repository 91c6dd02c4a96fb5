#include "search/init/template_probe.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <regex>

#include "core/base/digest.hpp"
#include "core/base/lists.hpp"
#include "core/compile/scan/words.hpp"

namespace tilesmith::init {
namespace {

/// Every list of up to so many parameters is tried. Longer ones follow the text where that is clear.
constexpr std::size_t kMostUnknown = 6;

constexpr std::array kProbedTypes{"float", "int"};

/// Nothing if its first word may be a concept, an alias or a macro.
std::optional<bool> is_plainly_type(const Declared& parameter) {
  const std::string word = parameter.text.substr(0, parameter.text.find_first_of(" ."));
  if (word == "class" || (word == "typename" && parameter.text.find("::") == std::string::npos)) return true;
  return scan::is_keyword(word) ? std::optional(false) : std::nullopt;
}

}  // namespace

const char* const kAnyValueCode = R"(
namespace __tilesmith {
struct __any_value {
  long long __number;
  bool __is_guess;
  template <class _Type>
  __host__ __device__ constexpr operator _Type() const {
    return _Type(__is_guess && (__is_enum(_Type) || _Type(2) == _Type(1)) ? 0 : __number);
  }
};
})";

std::string any_value(const std::string& number, bool is_guess) {
  return fmt::format("::__tilesmith::__any_value{{{}, {}}}", number, is_guess);
}

std::string without_any_values(const std::string& text) {
  static const std::regex value(R"((::)?__tilesmith::__any_value\{([^,]*), \w+\})");
  return std::regex_replace(text, value, "$2");
}

TemplateProbe::TemplateProbe(const KernelHead& head) : name_(head.name), lists_{{}} {
  const std::vector<Declared>& written = head.template_parameters;
  const bool is_long = written.size() >= kMostUnknown;
  for (std::size_t done = 0; done < lists_.size() && lists_.size() < (2 << kMostUnknown); ++done) {
    const std::size_t place = lists_[done].size();
    if (place == (is_long ? written.size() : kMostUnknown)) continue;
    for (const bool is_type : {false, true}) {
      if (is_long && is_plainly_type(written[place]).value_or(is_type) != is_type) continue;
      std::vector<bool> longer = lists_[done];
      longer.push_back(is_type);
      lists_.push_back(std::move(longer));
    }
  }
  lists_.erase(lists_.begin());
}

// A list that the template does not take makes the first overload drop out.
std::string TemplateProbe::code() const {
  std::string text;
  std::vector<std::string> answers;
  for (std::size_t place = 0; place < lists_.size(); ++place) {
    const auto arguments = transformed(
        lists_[place], [](bool is_type) { return is_type ? "_Type" : any_value("_Number", true); });
    text += fmt::format(
        "template <class _Type, int _Number> __device__ auto __takes_{0}(int) -> decltype((void)&::{1}<{2}>, "
        "short());\n"
        "template <class, int> __device__ char __takes_{0}(long);\n",
        place, name_, fmt::join(arguments, ", "));
    for (const char* type : kProbedTypes)
      answers.push_back(fmt::format("sizeof(__takes_{}<{}, 32>(0)) - 1", place, type));
  }
  return fmt::format("namespace __tilesmith {{\n{}extern __device__ __codes<{}> __template_answers;\n}}\n",
                     text, fmt::join(answers, ", "));
}

std::optional<TemplateProbe::Kinds> TemplateProbe::read(const std::string& answers) const {
  // The name is too long to demangle. Each answer is an `unsigned` argument in it, "Lj0E" or "Lj1E".
  std::vector<bool> taken;
  for (std::size_t at = 0; (at = answers.find("Lj", at)) != std::string::npos; at += 2)
    taken.push_back(answers[at + 2] == '1');
  for (std::size_t type = 0; type < kProbedTypes.size(); ++type) {
    std::optional<Kinds> kinds;
    for (std::size_t place = 0; place < lists_.size(); ++place) {  // From the shortest to the longest.
      if (!taken.at(place * kProbedTypes.size() + type)) continue;
      if (!kinds) kinds = Kinds{.required = lists_[place].size(), .type = kProbedTypes[type]};
      kinds->is_type = lists_[place];
    }
    if (kinds) return kinds;
  }
  return std::nullopt;
}

std::optional<CompiledValue> read_compiled_value(const std::string& argument) {
  static const std::regex form(R"((?:\((.+)\))?(-?\d{1,18}|true|false)[ul]*)");
  std::smatch match;
  if (!std::regex_match(argument, match, form)) return std::nullopt;
  const std::string type = match[1];
  return CompiledValue{match[2], scan::is_keyword(type.substr(0, type.find(' '))) ? "" : type};
}

Sources with_code(Sources sources, const std::string& code) {
  for (FileMap* files : {&sources.files, &sources.for_nvcc}) {
    if (files->contains(sources.main)) files->at(sources.main) += code;
  }
  sources.digest = digest(sources.digest + code);
  return sources;
}

}  // namespace tilesmith::init
