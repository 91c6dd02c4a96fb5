#include "models/translate/token_counts.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/text.hpp"

namespace tilesmith::importing {
namespace {

/// How the value at each place of a folded tensor follows the numbers of tokens. Its shape may do so anyway.
enum class Follows {
  not_at_all,
  linearly,
  as_a_mask,  ///< In any way, but along an axis of keys.
  otherwise
};

struct Dependence {
  Follows how = Follows::not_at_all;
  const Node* cause = nullptr;  ///< The first that was not linear.
};

/// Whether this input says only how large the output is.
bool only_sizes(const Node& node, std::size_t place) {
  static const std::map<std::string, std::size_t> places{
      {"ConstantOfShape", 0}, {"Reshape", 1}, {"Expand", 1},  {"Tile", 1},
      {"Range", 1},           {"Slice", 2},   {"CastLike", 1}};
  return (places.contains(node.op) && places.at(node.op) == place) ||
         (node.op == "com.microsoft.GroupQueryAttention" && (place == 5 || place == 6));
}

bool measures(const Node& node) {
  return node.op == "Shape" || node.op == "Size";
}

class CountTracer {
 public:
  CountTracer(const Items& items, const OtherCounts& others)
      : items_(items), network_(items.network()), others_(others) {}

  void run() {
    for (const Node& node : network_.nodes()) trace(node);
    std::set<std::string> needed(network_.outputs().begin(), network_.outputs().end());
    for (std::size_t next = network_.nodes().size(); next-- > 0;) {
      const Node& node = network_.nodes()[next];
      const auto is_run = [&](const std::string& name) {
        return needed.contains(name) && !items_.is_folded(name);
      };
      if (measures(node) || std::ranges::none_of(node.outputs, is_run)) continue;
      for (std::size_t place = 0; place < node.inputs.size(); ++place) {
        if (node.inputs[place].empty() || only_sizes(node, place)) continue;
        needed.insert(node.inputs[place]);
        require_usable(node.inputs[place], node, /*is_table=*/node.op.starts_with("Gather") && place == 0);
      }
    }
    for (const std::string& name : network_.outputs()) {
      if (const Node* maker = network_.maker(name)) require_usable(name, *maker, /*is_table=*/true);
    }
  }

 private:
  Dependence of(const std::string& name) const {
    return found_.contains(name) ? found_.at(name) : Dependence{};
  }

  /// Whether the output is linear in this input. `is_alone` if no other input follows the tokens.
  bool is_linear_in(const Node& node, std::size_t place, bool is_alone) const {
    static const std::set<std::string> sums{"Add", "Sub", "Neg", "Sum", "Concat"},
        moves{"Identity", "Reshape", "Unsqueeze", "Squeeze", "Flatten", "Transpose", "Expand",
              "Tile",     "Slice",   "Split",     "Gather",  "Range",   "CumSum",    "ReduceSum"};
    const Tensor &from = network_.tensor(node.inputs[place]), &to = network_.tensor(node.output());
    if (node.op == "Cast" || node.op == "CastLike")
      return to.other_type.empty() ||
             ((to.other_type == "i32" || to.other_type == "i64") && !from.other_type.empty());
    if (node.op == "Div") return place == 0 && to.other_type.empty();
    if (node.op == "Mul" || node.op == "MatMul" || node.op == "Where")
      return is_alone && (node.op != "Where" || place > 0);
    return sums.contains(node.op) || (place == 0 && moves.contains(node.op));
  }

  /// A linear function that has one value at all the samples is constant.
  bool is_same_in_samples(const std::string& name) const {
    return std::ranges::all_of(std::array{others_.shorter, others_.empty}, [&](const Network* other) {
      return other == nullptr || other->tensor(name).values == network_.tensor(name).values;
    });
  }

  /// Such as the last of a range, which counts the tokens as well as a shape does.
  bool changes_in_place(const std::string& name) const {
    return std::ranges::any_of(std::array{others_.shorter, others_.empty}, [&](const Network* other) {
      return other != nullptr && other->tensor(name).shape == network_.tensor(name).shape &&
             other->tensor(name).values != network_.tensor(name).values;
    });
  }

  void trace(const Node& node) {
    std::vector<std::size_t> following;
    for (std::size_t place = 0; place < node.inputs.size(); ++place) {
      if (!only_sizes(node, place) && of(node.inputs[place]).how != Follows::not_at_all)
        following.push_back(place);
    }
    Dependence result;
    for (const std::size_t place : following) {
      Dependence own = of(node.inputs[place]);
      if (own.how == Follows::linearly && !is_linear_in(node, place, following.size() == 1))
        own = {Follows::as_a_mask, &node};
      if (own.how > result.how) result = own;
    }
    if (measures(node) || (following.empty() && changes_in_place(node.output())))
      result = {Follows::linearly};
    for (const std::string& name : node.outputs) {
      if (!network_.tensor(name).values || (result.how == Follows::linearly && is_same_in_samples(name)))
        continue;
      found_[name] = result;
      if (result.how == Follows::as_a_mask && !items_.has_past_axis(name))
        found_[name].how = Follows::otherwise;
    }
  }

  /// Whether its values with an empty cache are those of its last keys with a full one.
  bool slides_with_cache(const std::string& name) const {
    const Tensor &full = network_.tensor(name), &empty = others_.empty->tensor(name);
    if (!empty.values || !empty.shape || empty.shape->size() != full.shape->size()) return false;
    const auto [side, other_side] = std::ranges::mismatch(*full.shape, *empty.shape);
    if (side == full.shape->end()) return false;
    const std::size_t axis = side - full.shape->begin();
    const std::int64_t long_run = count_of(*full.shape, axis, full.shape->size()),
                       run = count_of(*empty.shape, axis, empty.shape->size());
    if (run > long_run || !std::equal(side + 1, full.shape->end(), other_side + 1)) return false;
    for (std::int64_t i = 0; i < std::ssize(*empty.values); ++i) {
      if ((*empty.values)[i] != (*full.values)[(i / run + 1) * long_run - run + i % run]) return false;
    }
    return true;
  }

  void require_usable(const std::string& name, const Node& reader, bool is_table) const {
    const auto [how, cause] = of(name);
    if (how == Follows::not_at_all || !items_.is_folded(name)) return;
    if (items_.has_past_axis(name) ? how != Follows::otherwise && !is_table && slides_with_cache(name)
                                   : how == Follows::linearly)
      return;
    const Node& blamed = cause != nullptr ? *cause : reader;
    throw InputError(printable(fmt::format(
        "the {} '{}' makes '{}' depend on the number of tokens in a way that one network cannot follow; give "
        "one --length, and no --max-length or --cache",
        blamed.op, blamed.title(), name)));
  }

  const Items& items_;
  const Network& network_;
  const OtherCounts& others_;
  std::map<std::string, Dependence> found_;
};

}  // namespace

void require_linear_counts(const Items& items, const OtherCounts& others) {
  CountTracer(items, others).run();
}

}  // namespace tilesmith::importing
