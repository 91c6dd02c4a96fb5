#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "plugins/common/baseline.hpp"
#include "plugins/common/sdk/description.hpp"

namespace tilesmith::plugin {

/// The user's problem is at fault. The message says why, and how to put it right.
class BadProblem : public std::runtime_error {
 public:
  BadProblem(std::string key, const std::string& message)
      : std::runtime_error(message), key_(std::move(key)) {}
  const std::string& key() const { return key_; }

 private:
  std::string key_;
};

/// The limit on a size that is compiled in. It leaves room to round one up to a tile in 32 bits.
inline constexpr std::int64_t max_size = std::int64_t{1} << 30;
/// The limit on a buffer's elements and on the dynamic size: past any GPU, and far from overflow.
inline constexpr std::int64_t max_elements = std::int64_t{1} << 44;

/// A problem key, as the manifest lists it.
struct Key {
  std::string name;
  std::string type;
  std::string help;
  std::optional<Value> fallback;  ///< The default.
  bool optional = false;          ///< The plugin works out the default.
  bool dynamic = false;
  std::vector<std::string> choices;
  Table aliases;
};

/// Reads a problem's keys, or a table within them. Anything amiss is a BadProblem.
class KeyReader {
 public:
  explicit KeyReader(const Json& keys) : keys_(keys) {}

  bool has(const std::string& name) const;
  bool is_text(const std::string& name) const;
  bool is_table(const std::string& name) const;

  bool boolean(const std::string& name) const;
  std::int64_t integer(const std::string& name, std::int64_t min = 1, std::int64_t max = max_size) const;
  /// A list of integers. A lone one is a list of one.
  std::vector<std::int64_t> integers(const std::string& name, std::int64_t min = 1) const;
  /// The position of the value among `choices`, in any letter case.
  std::size_t choice(const std::string& name, const std::vector<std::string>& choices) const;
  KeyReader table(const std::string& name, const std::vector<std::string>& fields) const;

  /// Throws a BadProblem that reads "`name` `complaint`".
  [[noreturn]] void reject(const std::string& name, const std::string& complaint) const;

 private:
  const Json& at(const std::string& name) const;
  std::int64_t to_integer(const std::string& name, const Json& value, std::int64_t min,
                          std::int64_t max) const;

  const Json& keys_;
  std::string parent_;
};

/// Refuses a buffer of more than `max_elements`, blaming the key of its largest dimension.
void check_buffer_size(std::string_view buffer,
                       const std::vector<std::pair<std::string, std::int64_t>>& shape);

}  // namespace tilesmith::plugin
