#include <fmt/format.h>
#include <fmt/ranges.h>
#include <onnx/defs/schema.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

#include "core/base/error.hpp"
#include "models/onnx/inference.hpp"
#include "models/onnx/node.hpp"
#include "models/onnx/tensor_data.hpp"

namespace tilesmith::importing {
namespace {

/// Nothing for a string or a sparse tensor.
std::optional<onnx::TensorProto> constant_in(const onnx::AttributeProto& attribute) {
  if (attribute.has_t()) return attribute.t();
  onnx::TensorProto tensor;
  *tensor.mutable_float_data() = attribute.floats();
  *tensor.mutable_int64_data() = attribute.ints();
  if (attribute.has_f()) tensor.add_float_data(attribute.f());
  if (attribute.has_i()) tensor.add_int64_data(attribute.i());
  const int count = tensor.float_data_size() + tensor.int64_data_size();
  if (count == 0) return std::nullopt;
  if (!attribute.has_f() && !attribute.has_i()) tensor.add_dims(count);
  tensor.set_data_type(tensor.float_data().empty() ? onnx::TensorProto::INT64 : onnx::TensorProto::FLOAT);
  return tensor;
}

/// Tries `action` in a copy of this process. ONNX's inference trusts its input, and dies on some that is
/// wrong.
template <class Action>
bool crashes(const Action& action) {
  const pid_t child = ::fork();
  if (child == 0) {
    ::prctl(PR_SET_DUMPABLE, 0);
    try {
      action();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the caller will meet it too
    }
    ::_exit(0);
  }
  int status = 0;
  return child > 0 && ::waitpid(child, &status, 0) == child && WIFSIGNALED(status);
}

class OnnxModel final : public Model {
 public:
  explicit OnnxModel(const std::filesystem::path& file) : file_(file), folder_(file.parent_path()) {
    std::ifstream stream(file, std::ios::binary);
    if (!stream || std::filesystem::is_directory(file)) throw InputError("cannot read this file");
    // The operator sets come last, so a file that is cut between two fields lacks them.
    if (!model_.ParseFromIstream(&stream) || model_.graph().node().empty() || model_.opset_import().empty())
      throw InputError("this is not an ONNX model, or it is cut short; export or download it again");
    for (onnx::TensorProto& tensor : *model_.mutable_graph()->mutable_initializer())
      stored_[tensor.name()].Swap(&tensor);
    settle_defaults();
    for (const onnx::NodeProto& node : model_.graph().node()) {
      if (node.op_type() != "Constant" || !is_standard(node.domain())) continue;
      if (node.output_size() != 1 || node.attribute_size() != 1) continue;
      if (auto tensor = constant_in(node.attribute(0))) stored_[node.output(0)] = *std::move(tensor);
    }
    require_order();
    const int newest = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
    if (opset_of(model_) > newest) {
      notes_.push_back(
          fmt::format("the model has opset {}, and its operators are read as opset {} defines them",
                      opset_of(model_), newest));
    }
  }

  std::vector<std::filesystem::path> files() const override {
    std::set<std::filesystem::path> files{file_};
    for (const auto& [name, tensor] : stored_) {
      for (const auto& entry : tensor.external_data()) {
        if (entry.key() == "location") files.insert(folder_ / entry.value());
      }
    }
    return {files.begin(), files.end()};
  }

  std::map<std::string, std::vector<Side>> input_sides() const override {
    std::map<std::string, std::vector<Side>> sides;
    for (const onnx::ValueInfoProto& input : model_.graph().input()) {
      if (!with_default_.contains(input.name())) sides[input.name()] = sides_of(input);
    }
    return sides;
  }

  Graph graph(const std::map<std::string, std::int64_t>& sizes, bool folds_tables) const override {
    const auto infer = [&] {
      return infer_graph(model_, stored_, sizes, folder_, folds_tables ? kMostInTable : kMostFolded);
    };
    if (crashes(infer)) throw InputError("one of its nodes is malformed; onnx.checker may say which");
    Graph graph = infer();
    for (const std::string& name : with_default_) std::erase(graph.inputs, name);
    graph.notes.insert(graph.notes.begin(), notes_.begin(), notes_.end());
    return graph;
  }

  std::vector<float> values(const std::string& tensor) const override {
    return elements_of<float>(stored_.at(tensor), folder_);
  }

 private:
  /// From IR version 4 on, an initializer that is also an input is only a default, which a caller may
  /// replace. But some exporters list all of them, as older versions required, and mean nothing by it.
  void settle_defaults() {
    for (const onnx::ValueInfoProto& input : model_.graph().input()) {
      if (stored_.contains(input.name())) with_default_.insert(input.name());
    }
    if (model_.ir_version() < 4 || with_default_.empty()) return;
    const bool lists_all = with_default_.size() == stored_.size();
    const auto shown = std::min<std::ptrdiff_t>(std::ssize(with_default_), 8);
    const std::string names = fmt::format(
        "'{}'{}", fmt::join(with_default_.begin(), std::next(with_default_.begin(), shown), "', '"),
        shown < std::ssize(with_default_) ? " and more" : "");
    if (lists_all) {
      notes_.push_back(fmt::format(
          "every initializer is also an input ({}), so the layers are for their stored values", names));
      return;
    }
    notes_.push_back(
        fmt::format("a caller may replace the stored values of the inputs {}, so they do not count as "
                    "constants; if no caller does, remove them from the model's inputs",
                    names));
    for (onnx::ValueInfoProto& input : *model_.mutable_graph()->mutable_input()) {
      const auto stored = stored_.extract(input.name());
      if (!stored) continue;
      auto& shape = *input.mutable_type()->mutable_tensor_type()->mutable_shape();
      shape.clear_dim();
      for (const std::int64_t side : stored.mapped().dims()) shape.add_dim()->set_dim_value(side);
    }
  }

  /// ONNX demands it, and it rules out cycles.
  void require_order() const {
    std::set<std::string> read, made;
    for (const onnx::NodeProto& node : model_.graph().node()) {
      read.insert(node.input().begin(), node.input().end());
      for (const std::string& name : node.output()) {
        if (!name.empty() && (read.contains(name) || !made.insert(name).second))
          throw InputError("'" + name +
                           "' is made twice, or after it is read; sort the model's nodes topologically");
      }
    }
  }

  std::filesystem::path file_, folder_;
  onnx::ModelProto model_;
  StoredTensors stored_;
  std::set<std::string> with_default_;  ///< The inputs that have an initializer.
  std::vector<std::string> notes_;
};

}  // namespace
}  // namespace tilesmith::importing

tilesmith::importing::Model* tilesmith_open_onnx(const std::filesystem::path& file) {
  return new tilesmith::importing::OnnxModel(file);
}
