#include "core/compile/predefined.hpp"

#include <fmt/format.h>

#include <boost/preprocessor/stringize.hpp>
#include <sstream>

#include "core/base/error.hpp"
#include "core/compile/scan/tokens.hpp"
#include "core/compile/scan/words.hpp"
#include "core/compile/scratch_folder.hpp"
#include "core/compile/toolkit.hpp"

namespace tilesmith {
namespace {

using Values = std::map<std::string, std::string>;

Values read_definitions(const std::string& text) {
  Values values;
  std::istringstream lines(text);
  for (std::string directive, name, value; lines >> directive >> name && std::getline(lines, value);)
    values[name] = value.substr(value.empty() ? 0 : 1);
  return values;
}

/// Those that are the same for any host compiler, and so for the one that builds this file.
const Values& platform_macros() {
  static const Values values = [] {
#define AS_HERE(name) {#name, BOOST_PP_STRINGIZE(name)}
    // clang-format off
    Values all{
        {"__NVCC__", "1"}, AS_HERE(__linux__), AS_HERE(__linux), AS_HERE(__gnu_linux__), AS_HERE(__unix__),
        AS_HERE(__unix), AS_HERE(__ELF__), AS_HERE(__x86_64__), AS_HERE(__x86_64), AS_HERE(__amd64__),
        AS_HERE(__amd64), AS_HERE(__aarch64__), AS_HERE(_LP64), AS_HERE(__WORDSIZE), AS_HERE(__CHAR_BIT__),
        AS_HERE(__BYTE_ORDER__), AS_HERE(__FLOAT_WORD_ORDER__), AS_HERE(__ORDER_LITTLE_ENDIAN__),
        AS_HERE(__ORDER_BIG_ENDIAN__), AS_HERE(__ORDER_PDP_ENDIAN__), AS_HERE(__BYTE_ORDER),
        AS_HERE(__LITTLE_ENDIAN), AS_HERE(__BIG_ENDIAN), AS_HERE(__PDP_ENDIAN), AS_HERE(BYTE_ORDER),
        AS_HERE(LITTLE_ENDIAN), AS_HERE(BIG_ENDIAN), AS_HERE(PDP_ENDIAN), AS_HERE(__SIZEOF_SHORT__),
        AS_HERE(__SIZEOF_INT__), AS_HERE(__SIZEOF_LONG__), AS_HERE(__SIZEOF_LONG_LONG__),
        AS_HERE(__SIZEOF_INT128__), AS_HERE(__SIZEOF_POINTER__), AS_HERE(__SIZEOF_SIZE_T__),
        AS_HERE(__SIZEOF_PTRDIFF_T__), AS_HERE(__SIZEOF_WCHAR_T__), AS_HERE(__SIZEOF_FLOAT__),
        AS_HERE(__SIZEOF_DOUBLE__), AS_HERE(__SCHAR_MAX__), AS_HERE(__SHRT_MAX__), AS_HERE(__INT_MAX__),
        AS_HERE(__LONG_MAX__), AS_HERE(__LONG_LONG_MAX__), AS_HERE(__SIZE_MAX__), AS_HERE(__PTRDIFF_MAX__),
        AS_HERE(__INTPTR_MAX__), AS_HERE(__UINTPTR_MAX__)};
    // clang-format on
#undef AS_HERE
    std::erase_if(all, [](const auto& macro) { return macro.first == macro.second; });  // Not defined.
    return all;
  }();
  return values;
}

bool names_a_compiler(std::string_view macro) {
  static const scan::Words names = scan::words_in(
      "__GNUC__ __GNUC_MINOR__ __GNUC_PATCHLEVEL__ __GNUG__ __clang__ __clang_major__ __clang_minor__ "
      "__clang_patchlevel__");
  return names.contains(macro);
}

/// Without a host compiler, a usual GCC stands in.
const Values& host_compiler_macros() {
  static const Values values = [] {
    std::string text;
    try {
      const std::string compiler = toolkit().host_compiler;
      if (!compiler.empty() && ScratchFolder().run({compiler, "-dM", "-E", "-x", "c++", "/dev/null"}, text))
        return read_definitions(text);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): NVRTC needs no temporary folder
    }
    return Values{
        {"__GNUC__", "12"}, {"__GNUC_MINOR__", "2"}, {"__GNUC_PATCHLEVEL__", "0"}, {"__GNUG__", "12"}};
  }();
  return values;
}

/// The words in the directives of a user's own files.
struct DirectiveWords {
  scan::Words tested, defined, in_macros;

  explicit DirectiveWords(const Sources& sources) {
    for (const auto& [name, text] : sources.files) {
      if (name.starts_with(kStandardPrefix)) continue;
      for (const std::string_view directive : scan::lex(text).directives) {
        const scan::TokenList words = scan::lex(directive.substr(1)).code;
        const bool tests = words[0].text.starts_with("if") || words[0].text.starts_with("elif");
        if (!tests && words[0] != "define") continue;
        for (std::size_t place = 1; place < words.size(); ++place)
          (tests ? tested : place == 1 ? defined : in_macros).insert(words[place].text);
      }
    }
  }
};

}  // namespace

void add_predefined_macros(Sources& sources) {
  DirectiveWords words(sources);
  words.tested.merge(words.in_macros);  // A condition may test one through a macro.
  std::string text;
  for (const std::string_view word : words.tested) {
    if (word[0] != '_' && words.defined.contains(word)) continue;  // The source has its own BIG_ENDIAN.
    const Values& values = names_a_compiler(word) ? host_compiler_macros() : platform_macros();
    if (const auto macro = values.find(std::string(word)); macro != values.end())
      text += fmt::format("#define {} {}\n", word, macro->second);
  }
  if (!text.empty()) sources.files[kPredefinedFile] = text;
}

std::map<std::string, std::string> predefined_macros(const Sources& sources) {
  const auto file = sources.files.find(kPredefinedFile);
  return file == sources.files.end() ? Values() : read_definitions(file->second);
}

bool tests_macro(const Sources& sources, std::string_view name) {
  return DirectiveWords(sources).tested.contains(name);
}

}  // namespace tilesmith
