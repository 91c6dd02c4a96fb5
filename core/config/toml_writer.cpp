#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <utility>
#include <vector>

#include "core/base/error.hpp"
#include "core/base/lists.hpp"
#include "core/config/toml.hpp"
#include "core/expression/value.hpp"

namespace tilesmith {
namespace {

constexpr std::size_t toml_line_width = 100;

/// JSON's escapes are all TOML's too. TOML also wants DEL escaped.
std::string toml_string(const std::string& text) {
  return boost::replace_all_copy(json_text(text), "\x7F", "\\u007f");
}

std::string toml_key(const std::string& key) {
  constexpr std::string_view bare = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-";
  return !key.empty() && key.find_first_not_of(bare) == key.npos ? key : toml_string(key);
}

std::string toml_inline(const Json& value) {
  if (value.is_string()) return toml_string(value.get_ref<const std::string&>());
  if (value.is_number_float()) return Value(value.get<double>()).repr();  // TOML spells them as Python does.
  if (value.is_array()) return fmt::format("[{}]", fmt::join(transformed(value, toml_inline), ", "));
  if (value.is_object()) {
    std::vector<std::string> parts;
    for (const auto& [key, member] : value.items()) {
      if (!member.is_null()) parts.push_back(toml_key(key) + " = " + toml_inline(member));
    }
    return parts.empty() ? "{}" : fmt::format("{{ {} }}", fmt::join(parts, ", "));
  }
  const bool too_large =
      value.is_number_unsigned() && !std::in_range<std::int64_t>(value.get<std::uint64_t>());
  if (value.is_null() || too_large) throw Error(fmt::format("TOML cannot hold the value {}", value.dump()));
  return value.dump();
}

std::string toml_assignment(const std::string& key, const Json& value) {
  std::string text = fmt::format("{} = {}\n", toml_key(key), toml_inline(value));
  const bool holds_tables = value.is_array() && std::ranges::any_of(value, &Json::is_object);
  if (text.size() <= toml_line_width || !holds_tables) return text;
  text = toml_key(key) + " = [\n";
  for (const Json& element : value) text += fmt::format("  {},\n", toml_inline(element));
  return text + "]\n";
}

bool is_array_of_tables(const Json& value) {
  return value.is_array() && !value.empty() && std::ranges::all_of(value, &Json::is_object);
}

/// `prefix` is the table's dotted name and a dot, or empty at the top level.
void append_toml_table(std::string& text, const Json& table, const std::string& prefix) {
  const auto is_section = [&](const std::string& key, const Json& value) {
    return (prefix.empty() || key == "result") && (value.is_object() || is_array_of_tables(value));
  };
  for (const auto& [key, value] : table.items()) {
    if (!value.is_null() && !is_section(key, value)) text += toml_assignment(key, value);
  }
  for (const auto& [key, value] : table.items()) {
    if (!is_section(key, value)) continue;
    const std::string name = prefix + toml_key(key);
    const auto append_section = [&](const std::string& header, const Json& body) {
      text += fmt::format("{}{}\n", text.empty() ? "" : "\n", header);
      append_toml_table(text, body, name + ".");
    };
    if (value.is_object()) {
      append_section("[" + name + "]", value);
    } else {
      for (const Json& element : value) append_section("[[" + name + "]]", element);
    }
  }
}

}  // namespace

std::string format_toml(const Json& root) {
  std::string text;
  append_toml_table(text, root, "");
  return text;
}

}  // namespace tilesmith
