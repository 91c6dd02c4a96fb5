#include "reports/export/code_text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/error.hpp"
#include "core/compile/scan/words.hpp"

namespace tilesmith::exports {
namespace {

using Kind = Residual::Kind;

constexpr const char* kReservedWords =
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t "
    "class compl "
    "concept const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype "
    "default "
    "delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline "
    "int long "
    "mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register "
    "reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct "
    "switch "
    "template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual "
    "void "
    "volatile wchar_t while xor xor_eq "
    "False None True as assert async await def del elif except finally from global import in is lambda "
    "nonlocal pass "
    "raise with yield "
    "I NULL EOF complex errno linux unix stdin stdout stderr size_t int8_t int16_t int32_t int64_t uint8_t "
    "uint16_t "
    "uint32_t uint64_t "
    "alignment ctypes device handle self stream super torch workspace";

/// The operands, in brackets where an operator would otherwise bind to a part of one.
std::vector<std::string> operands_of(const Residual& residual) {
  std::vector<std::string> texts;
  for (const Residual& operand : residual.operands) {
    const std::string text = python_expression(operand);
    const bool is_atom = operand.kind == Kind::variable || operand.kind == Kind::call ||
                         (operand.is_constant() && !text.starts_with('-'));
    texts.push_back(is_atom ? text : "(" + text + ")");
  }
  return texts;
}

}  // namespace

bool is_reserved(const std::string& name) {
  static const scan::Words words = scan::words_in(kReservedWords);
  return words.contains(name);
}

std::string Namer::operator()(std::string_view wanted) {
  constexpr std::size_t kLongest = 100;  // It names files too.
  std::string stem;
  for (const unsigned char c : wanted.substr(0, kLongest)) {
    if (c < 0x80 && std::isalnum(c) != 0) {
      stem += static_cast<char>(c);
    } else if (!stem.empty() && !stem.ends_with('_')) {
      stem += '_';
    }
  }
  if (stem.ends_with('_')) stem.pop_back();
  if (stem.empty() || std::isdigit(static_cast<unsigned char>(stem[0])) != 0) stem.insert(0, "x");
  std::string name = is_reserved(stem) ? stem + "_arg" : stem;
  for (int number = 2; !taken_.insert(name).second; ++number) name = fmt::format("{}_{}", stem, number);
  return name;
}

std::string comment(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c == 0x7F || c == '\\' || c == '?'; }, '_');
  return text;
}

std::string upper_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return text;
}

std::string python_expression(const Residual& residual) {
  if (residual.is_constant()) return residual.value.repr();
  if (residual.kind == Kind::variable) return residual.name;
  if (residual.kind == Kind::failure) return "1 // 0";
  const std::vector<std::string> operands = operands_of(residual);
  if (residual.name == "ceil_div") return fmt::format("(-(-{} // {}))", operands[0], operands[1]);
  if (residual.kind == Kind::call) return fmt::format("{}({})", residual.name, fmt::join(operands, ", "));
  if (residual.kind == Kind::choice)
    return fmt::format("{} if {} else {}", operands[1], operands[0], operands[2]);
  if (residual.kind == Kind::prefix) return fmt::format("{} {}", residual.name, operands[0]);
  return fmt::format("{} {} {}", operands[0], residual.name, operands[1]);
}

std::string c_type(DataType type, const std::string& library) {
  if (is_small_float(type)) return library + "_" + name_of(type);
  if (is_floating(type)) return type == DataType::f32 ? "float" : "double";
  if (type == DataType::boolean) return "bool";
  return fmt::format("{}int{}_t", type <= DataType::i64 ? "" : "u", 8 * size_of(type));
}

std::string identifier_of(const std::string& name) {
  return Namer()(name);
}

std::string class_name_of(const std::string& name) {
  const std::string id = identifier_of(name);
  std::string text;
  for (std::size_t i = 0; i < id.size(); ++i) {
    const bool starts_word = i == 0 || id[i - 1] == '_';
    const bool joins_digits =
        i > 0 && std::isdigit(id[i - 1]) != 0 && i + 1 < id.size() && std::isdigit(id[i + 1]) != 0;
    if (id[i] != '_' || joins_digits) text += starts_word ? upper_case({id[i]}) : std::string{id[i]};
  }
  return Namer()(text);
}

// Names with one identifier have one class name too.
void require_own_identifiers(const std::string& name, const std::set<std::string>& all) {
  const std::string class_name = class_name_of(name);
  for (const std::string& other : all) {
    if (other == name || class_name_of(other) != class_name) continue;
    const bool in_c = identifier_of(other) == identifier_of(name);
    throw InputError(
        fmt::format("'{}' and '{}' would both be called {} in {}; give one another `name`, in a table of its "
                    "own, and tune "
                    "again",
                    name, other, in_c ? identifier_of(name) : class_name, in_c ? "C" : "Python"));
  }
}

}  // namespace tilesmith::exports
