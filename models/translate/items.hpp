#pragma once

#include "models/network.hpp"

namespace tilesmith::importing {

/// Tells where a model's tensors have their batch, so that the model can be translated for one item. Each
/// query throws LeftAlone for a tensor that is not one part for each item.
class Items {
 public:
  /// A model whose batch is fixed. Unless that is 1, it must be the first axis of every tensor that varies.
  Items(const Network& network, std::int64_t batch) : network_(network), batch_(batch) {}
  /// A model whose batch is dynamic, at a batch of 1 and at this larger one.
  Items(const Network& one, const Network& many, std::int64_t batch)
      : network_(one), many_(&many), batch_(batch) {}

  /// For a model with a cache, in which `network` has `past` tokens. The `earlier` one has a token fewer.
  void compare_with(const Network& earlier, std::int64_t past) {
    earlier_ = &earlier;
    past_ = past;
  }

  const Network& network() const { return network_; }
  bool has_batch() const { return batch_ > 1; }
  bool is_dynamic() const { return many_ != nullptr; }

  /// The axis that holds the items one after another. Nothing if they all share the tensor.
  std::optional<std::size_t> batch_axis(const std::string& name) const;
  /// Of one item, with every axis.
  Shape shape(const std::string& name) const;

  /// Whether the arithmetic of shapes gives its values.
  bool is_folded(const std::string& name) const;
  /// Those values, for the first item. From each item to the next, they must grow by the `steps`, which
  /// repeat along the elements.
  std::vector<double> values(const std::string& name, const Shape& steps = {0}) const;
  /// Whether a folded tensor's element is the same at every batch. It is not if it counts the items.
  bool is_steady(const std::string& name, std::size_t place) const;

  /// The tokens in the cache, at which the shapes were inferred. 0 without a cache.
  std::int64_t past() const { return past_; }
  /// Whether its shape grows with those tokens.
  bool has_past_axis(const std::string& name) const;
  /// Whether it has a fixed shape, and folded values that change with them, as the tokens' positions do.
  bool counts_past(const std::string& name) const;
  /// By how much each of those values grows with each token.
  double step_with_past(const std::string& name) const;

 private:
  const Network& network_;
  const Network* many_ = nullptr;
  std::int64_t batch_;
  const Network* earlier_ = nullptr;
  std::int64_t past_ = 0;
};

}  // namespace tilesmith::importing
