#include "plugins/common/sdk/keys.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <nlohmann/json.hpp>

namespace tilesmith::plugin {

bool KeyReader::has(const std::string& name) const {
  return keys_.contains(name) && !keys_.at(name).is_null();
}

bool KeyReader::is_text(const std::string& name) const {
  return at(name).is_string();
}

bool KeyReader::is_table(const std::string& name) const {
  return at(name).is_object();
}

bool KeyReader::boolean(const std::string& name) const {
  if (!at(name).is_boolean()) reject(name, fmt::format("must be true or false, not {}", at(name).dump()));
  return at(name).get<bool>();
}

std::int64_t KeyReader::integer(const std::string& name, std::int64_t min, std::int64_t max) const {
  return to_integer(name, at(name), min, max);
}

std::vector<std::int64_t> KeyReader::integers(const std::string& name, std::int64_t min) const {
  if (!at(name).is_array()) return {integer(name, min)};
  std::vector<std::int64_t> values;
  for (const Json& item : at(name)) values.push_back(to_integer(name, item, min, max_size));
  return values;
}

std::size_t KeyReader::choice(const std::string& name, const std::vector<std::string>& choices) const {
  std::string text = is_text(name) ? at(name).get<std::string>() : "";
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto found = std::ranges::find(choices, text);
  if (found == choices.end()) {
    reject(name, fmt::format("cannot be {}; choose from {}", at(name).dump(), fmt::join(choices, ", ")));
  }
  return found - choices.begin();
}

KeyReader KeyReader::table(const std::string& name, const std::vector<std::string>& fields) const {
  for (const auto& item : at(name).items()) {
    if (std::ranges::find(fields, item.key()) == fields.end()) {
      reject(name, fmt::format("has no field '{}'; its fields are {}", item.key(), fmt::join(fields, ", ")));
    }
  }
  KeyReader reader(at(name));
  reader.parent_ = parent_.empty() ? name : parent_ + "." + name;
  return reader;
}

void KeyReader::reject(const std::string& name, const std::string& complaint) const {
  if (parent_.empty()) throw BadProblem(name, fmt::format("{} {}", name, complaint));
  throw BadProblem(parent_.substr(0, parent_.find('.')), fmt::format("{}.{} {}", parent_, name, complaint));
}

const Json& KeyReader::at(const std::string& name) const {
  if (!has(name)) reject(name, "is missing; give it a value");
  return keys_.at(name);
}

std::int64_t KeyReader::to_integer(const std::string& name, const Json& value, std::int64_t min,
                                   std::int64_t max) const {
  // Every allowed value is exact as a double, and this way 3.0 is as good as 3.
  const double number = value.is_number() ? value.get<double>() : NAN;
  if (!(number >= static_cast<double>(min) && number <= static_cast<double>(max) &&
        number == std::floor(number))) {
    reject(name, fmt::format("takes whole numbers from {} to {}, not {}", min, max, value.dump()));
  }
  return static_cast<std::int64_t>(number);
}

void check_buffer_size(std::string_view buffer,
                       const std::vector<std::pair<std::string, std::int64_t>>& shape) {
  double elements = 1;
  for (const auto& [key, size] : shape) elements *= static_cast<double>(size);
  if (elements <= static_cast<double>(max_elements)) return;
  const auto& key = std::ranges::max_element(shape, {}, [](const auto& side) { return side.second; })->first;
  throw BadProblem(key, fmt::format("{} would have {:.3g} elements, more than any GPU holds; reduce {}",
                                    buffer, elements, key));
}

}  // namespace tilesmith::plugin
