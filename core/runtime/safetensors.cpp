#include "safetensors.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <string_view>

namespace tilesmith_export {
namespace {

/// The format's own limit.
constexpr std::uint64_t kMostHeaderBytes = 100'000'000;

/// 0 for a type that no layer takes. Such a tensor may still lie in the file.
std::uint64_t element_bytes_of(const std::string& type) {
  static const std::map<std::string, std::uint64_t> sizes{
      {"BOOL", 1}, {"U8", 1},  {"I8", 1},  {"F8_E4M3", 1}, {"U16", 2}, {"I16", 2}, {"F16", 2},
      {"BF16", 2}, {"U32", 4}, {"I32", 4}, {"F32", 4},     {"U64", 8}, {"I64", 8}, {"F64", 8}};
  const auto found = sizes.find(type);
  return found != sizes.end() ? found->second : 0;
}

bool shape_fills_its_bytes(const Safetensors::Tensor& tensor) {
  std::uint64_t bytes = element_bytes_of(tensor.type);
  if (bytes == 0) return true;
  if (std::count(tensor.shape.begin(), tensor.shape.end(), 0) > 0) return tensor.bytes() == 0;
  for (const std::uint64_t side : tensor.shape) {
    if (bytes > tensor.bytes() / side) return false;
    bytes *= side;
  }
  return bytes == tensor.bytes();
}

/// Reads as much of JSON as a header may hold: objects, strings and lists of whole numbers.
class HeaderParser {
 public:
  HeaderParser(const Safetensors& file, std::string_view text) : file_(file), text_(text) {}

  std::map<std::string, Safetensors::Tensor> parse() {
    std::map<std::string, Safetensors::Tensor> tensors;
    for_each_member([&](const std::string& name) {
      if (name == "__metadata__") {
        if (!take("null")) for_each_member([this](const std::string& /*key*/) { string(); });
      } else if (!tensors.emplace(name, tensor()).second) {
        file_.fail("it has two tensors named '" + name + "'");
      }
    });
    skip_spaces();
    require(place_ == text_.size());
    return tensors;
  }

 private:
  void require(bool is_right) const {
    if (!is_right)
      file_.fail("it is damaged or no safetensors file: its header goes wrong at byte " +
                 std::to_string(place_));
  }

  void skip_spaces() { place_ = std::min(text_.find_first_not_of(" \t\r\n", place_), text_.size()); }

  bool take_here(std::string_view word) {
    const bool is_there = text_.substr(place_, word.size()) == word;
    if (is_there) place_ += word.size();
    return is_there;
  }

  bool take(std::string_view word) {
    skip_spaces();
    return take_here(word);
  }

  template <class ReadItem>
  void for_each_item(std::string_view open, std::string_view close, const ReadItem& read_item) {
    require(take(open));
    if (take(close)) return;
    do {
      read_item();
    } while (take(","));
    require(take(close));
  }

  template <class ReadValue>
  void for_each_member(const ReadValue& read_value) {
    for_each_item("{", "}", [&] {
      const std::string key = string();
      require(take(":"));
      read_value(key);
    });
  }

  std::uint32_t code_unit() {
    std::uint32_t unit = 0;
    require(text_.size() - place_ >= 4);
    const char* const start = text_.data() + place_;
    require(std::from_chars(start, start + 4, unit, 16).ptr == start + 4);
    place_ += 4;
    return unit;
  }

  /// What follows a `\u`, as UTF-8.
  std::string unicode_escape() {
    std::uint32_t code = code_unit();
    if (code >> 10 == 0xD800 >> 10) {
      require(take_here("\\u"));
      code = 0x10000 + (code % 1024 << 10) + code_unit() % 1024;
    }
    const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    constexpr std::uint32_t kLeads[] = {0, 0xC0, 0xE0, 0xF0};
    std::string bytes(1, static_cast<char>(kLeads[more] | code >> 6 * more));
    for (int left = more; left-- > 0;) bytes += static_cast<char>(0x80 | (code >> 6 * left & 0x3F));
    return bytes;
  }

  std::string string() {
    constexpr std::string_view kEscapes = "\"\\/bfnrt", kMeanings = "\"\\/\b\f\n\r\t";
    require(take("\""));
    std::string text;
    while (!take_here("\"")) {
      if (take_here("\\u")) {
        text += unicode_escape();
        continue;
      }
      const bool is_escaped = take_here("\\");
      require(place_ < text_.size() && (!is_escaped || kEscapes.find(text_[place_]) < kEscapes.size()));
      const char next = text_[place_++];
      text += is_escaped ? kMeanings[kEscapes.find(next)] : next;
    }
    return text;
  }

  std::vector<std::int64_t> numbers() {
    std::vector<std::int64_t> list;
    for_each_item("[", "]", [&] {
      skip_spaces();
      const auto [end, error] =
          std::from_chars(text_.data() + place_, text_.data() + text_.size(), list.emplace_back());
      require(error == std::errc() && list.back() >= 0);
      place_ = end - text_.data();
    });
    return list;
  }

  Safetensors::Tensor tensor() {
    std::string type;
    std::map<std::string, std::vector<std::int64_t>> lists;
    for_each_member([&](const std::string& key) {
      if (key == "dtype") {
        type = string();
      } else {
        lists[key] = numbers();
      }
    });
    const std::vector<std::int64_t>& offsets = lists["data_offsets"];
    require(!type.empty() && lists.count("shape") == 1 && offsets.size() == 2 && offsets[0] <= offsets[1]);
    return {type, lists["shape"], static_cast<std::uint64_t>(offsets[0]),
            static_cast<std::uint64_t>(offsets[1])};
  }

  const Safetensors& file_;
  std::string_view text_;
  std::size_t place_ = 0;
};

}  // namespace

Safetensors::Safetensors(std::string path) : path_(std::move(path)) {
  std::error_code error;
  const std::uint64_t length = std::filesystem::file_size(path_, error);  // It fails for a folder or a pipe.
  if (error) fail("cannot read the weights: " + error.message());
  file_.open(path_, std::ios::binary);
  if (!file_) fail(std::string("cannot read the weights: ") + std::strerror(errno));

  const std::string cut_short = "it is cut short: its " + std::to_string(length) + " bytes end in the header";
  std::uint64_t header_bytes = 0;
  if (length < sizeof header_bytes) fail(cut_short);
  std::memcpy(&header_bytes, read_bytes(0, sizeof header_bytes).data(), sizeof header_bytes);
  if (header_bytes > kMostHeaderBytes) fail("it is damaged or no safetensors file: it has no header");
  data_start_ = sizeof header_bytes + header_bytes;
  if (length < data_start_) fail(cut_short);
  const std::string header = read_bytes(sizeof header_bytes, header_bytes);
  tensors_ = HeaderParser(*this, header).parse();
  check_places(length - data_start_);
}

// The format leaves no room for gaps, or for tensors that share bytes.
void Safetensors::check_places(std::uint64_t data_bytes) const {
  std::vector<std::pair<std::uint64_t, std::uint64_t>> places;
  for (const auto& [name, tensor] : tensors_) {
    if (!shape_fills_its_bytes(tensor))
      fail("it is damaged: '" + name + "' is " + tensor_text(tensor.type, tensor.shape) + ", but has " +
           std::to_string(tensor.bytes()) + " bytes");
    places.emplace_back(tensor.begin, tensor.end);
  }
  std::sort(places.begin(), places.end());
  std::uint64_t covered = 0;
  for (const auto& [begin, end] : places) {
    if (begin != covered) fail("it is damaged: its tensors overlap, or have gaps between them");
    covered = end;
  }
  if (covered == data_bytes) return;
  fail(std::string(covered > data_bytes ? "it is cut short" : "it is damaged") + ": it has " +
       std::to_string(data_start_ + data_bytes) + " bytes, but its header describes " +
       std::to_string(data_start_ + covered));
}

const Safetensors::Tensor& Safetensors::at(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) fail("it has no tensor '" + name + "', so it may be another model's");
  return found->second;
}

std::string Safetensors::read(const std::string& name) {
  return read_bytes(data_start_ + at(name).begin, at(name).bytes());
}

std::string Safetensors::read_bytes(std::uint64_t start, std::uint64_t count) {
  std::string bytes(count, '\0');
  file_.seekg(static_cast<std::streamoff>(start));
  if (!file_.read(bytes.data(), static_cast<std::streamsize>(count)))
    fail("it was cut short, or could not be read to its end");
  return bytes;
}

std::string tensor_text(const std::string& type, const std::vector<std::int64_t>& shape) {
  std::string sides;
  for (const std::int64_t side : shape) sides += (sides.empty() ? "" : ", ") + std::to_string(side);
  return type + "[" + sides + "]";
}

std::vector<std::int64_t> without_ones(std::vector<std::int64_t> shape) {
  shape.erase(std::remove(shape.begin(), shape.end(), 1), shape.end());
  return shape;
}

}  // namespace tilesmith_export
