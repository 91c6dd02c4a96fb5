#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "models/view.hpp"

// A model as plain data. Only the module in onnx/ links the ONNX library, and it is loaded on first use.

namespace tilesmith::importing {

struct Node {
  std::string name;
  std::string op;                                      ///< With its domain, unless that is ONNX's own.
  std::vector<std::string> inputs, outputs;            ///< One that is left out has an empty name.
  std::vector<std::string> captures;                   ///< What its subgraphs read.
  std::map<std::string, std::vector<double>> numbers;  ///< Attributes, as are the next.
  std::map<std::string, std::string> texts;
  std::string fault;  ///< Why nothing may rely on what it computes. Empty for most.

  std::string title() const { return name.empty() ? output() : name; }
  std::string input(std::size_t place) const { return place < inputs.size() ? inputs[place] : ""; }
  std::string output() const { return outputs.empty() ? "" : outputs.front(); }
  std::string text(const std::string& key, const std::string& fallback) const {
    return texts.contains(key) ? texts.at(key) : fallback;
  }
  double number(const std::string& key, double fallback) const {
    return numbers.contains(key) && !numbers.at(key).empty() ? numbers.at(key).front() : fallback;
  }
  Shape integers(const std::string& key, const Shape& fallback) const {
    return numbers.contains(key) ? Shape(numbers.at(key).begin(), numbers.at(key).end()) : fallback;
  }
};

struct Tensor {
  std::string dtype;  ///< "f32", "f16" or "bf16". Empty for any other.
  std::optional<Shape> shape;
  bool is_stored = false;  ///< The model holds its values.
  bool has_quantized_type = false;
  std::string why_no_shape;
  std::string other_type;                     ///< "bool", "u8", "i8", "i32" or "i64". Empty for any other.
  std::optional<std::vector<double>> values;  ///< If the arithmetic of shapes gives them.
};

/// At one size of its inputs. Nodes come after those that they read from.
struct Graph {
  std::vector<Node> nodes;
  std::map<std::string, Tensor> tensors;
  std::vector<std::string> inputs;  ///< Those that a caller must give.
  std::vector<std::string> outputs;
  int opset = 0;
  std::vector<std::string> notes;  ///< On what had to be assumed.
};

/// A side of an input: a `size`, or else a `name`.
struct Side {
  std::optional<std::int64_t> size;
  std::string name;
};

class Model {
 public:
  virtual ~Model() = default;

  /// Its own, and those of its external weights.
  virtual std::vector<std::filesystem::path> files() const = 0;

  virtual std::map<std::string, std::vector<Side>> input_sides() const = 0;

  /// `sizes` has one for each name among those sides. With `folds_tables`, the arithmetic of shapes is
  /// followed into large tensors too, such as indices and a detector's grid.
  virtual Graph graph(const std::map<std::string, std::int64_t>& sizes, bool folds_tables) const = 0;

  /// Of a tensor that `is_stored`. Throws an InputError if they are missing or cut short.
  virtual std::vector<float> values(const std::string& tensor) const = 0;
};

}  // namespace tilesmith::importing

/// The module's entry. Throws an InputError unless `file` is a whole ONNX model.
extern "C" __attribute__((visibility("default"))) tilesmith::importing::Model* tilesmith_open_onnx(
    const std::filesystem::path& file);
