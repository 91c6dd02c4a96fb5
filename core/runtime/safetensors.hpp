#pragma once

#include <cstdint>
#include <fstream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace tilesmith_export {

/// A weights file cannot serve. The message names the file and the cause.
class BadWeights : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A file in the safetensors format: the length of a JSON header, that header, and the tensors' bytes.
/// Every failure throws BadWeights.
class Safetensors {
 public:
  struct Tensor {
    std::string type;  ///< In the format's spelling, such as "F16".
    std::vector<std::int64_t> shape;
    std::uint64_t begin = 0, end = 0;  ///< In bytes, from the end of the header.

    std::uint64_t bytes() const { return end - begin; }
  };

  /// Reads the header, and checks it against the length of the file.
  explicit Safetensors(std::string path);

  const std::map<std::string, Tensor>& tensors() const { return tensors_; }
  const Tensor& at(const std::string& name) const;
  std::string read(const std::string& name);

  [[noreturn]] void fail(const std::string& cause) const { throw BadWeights(path_ + ": " + cause); }

 private:
  std::string read_bytes(std::uint64_t start, std::uint64_t count);
  void check_places(std::uint64_t data_bytes) const;

  std::string path_;
  std::ifstream file_;
  std::uint64_t data_start_ = 0;
  std::map<std::string, Tensor> tensors_;
};

/// "F16[64, 3, 3]"
std::string tensor_text(const std::string& type, const std::vector<std::int64_t>& shape);

/// Sides of 1 do not change how elements lie in memory.
std::vector<std::int64_t> without_ones(std::vector<std::int64_t> shape);

}  // namespace tilesmith_export
