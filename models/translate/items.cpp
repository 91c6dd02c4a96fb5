#include "models/translate/items.hpp"

#include <fmt/format.h>

#include <cmath>

#include "models/site.hpp"

namespace tilesmith::importing {

std::optional<std::size_t> Items::batch_axis(const std::string& name) const {
  const Shape& own = known_shape(network_, name);
  if (!has_batch()) return std::nullopt;
  if (is_dynamic()) {
    const Shape& larger = known_shape(*many_, name);
    if (own == larger) return std::nullopt;
    const std::size_t axis = std::ranges::mismatch(own, larger).in1 - own.begin();
    Shape expected = own;
    if (axis < own.size()) expected[axis] *= batch_;
    if (expected == larger) return axis;
  } else if (!network_.varies(name) || is_folded(name)) {
    return std::nullopt;
  } else if (!own.empty() && own[0] % batch_ == 0) {
    return 0;
  }
  throw LeftAlone(fmt::format("'{}' has no axis that plainly follows the batch", name));
}

Shape Items::shape(const std::string& name) const {
  Shape own = known_shape(network_, name);
  if (batch_axis(name) && !is_dynamic()) own[0] /= batch_;
  return own;
}

bool Items::is_folded(const std::string& name) const {
  // Floats that follow the positions are computed from those when the network runs.
  if (!network_.tensor(name).dtype.empty() && counts_past(name)) return false;
  return network_.tensor(name).values && (!is_dynamic() || many_->tensor(name).values);
}

std::vector<double> Items::values(const std::string& name, const Shape& steps) const {
  if (!is_folded(name)) throw LeftAlone(fmt::format("its input '{}' must be a constant", name));
  const std::vector<double>& first = *network_.tensor(name).values;
  if (!is_dynamic() || (first.empty() && many_->tensor(name).values->empty())) return first;
  const std::vector<double>& all = *many_->tensor(name).values;
  const Shape own = shape(name);
  const std::optional<std::size_t> axis = batch_axis(name);
  const std::int64_t run = count_of(own, axis.value_or(0), own.size()), items = axis ? batch_ : 1;
  for (std::int64_t place = 0; place < std::ssize(all); ++place) {
    const std::int64_t item = place / run % items, step = steps[place % steps.size()];
    const double expected = first[place / run / items * run + place % run] + static_cast<double>(item * step);
    if (all[place] != expected && !(std::isnan(expected) && std::isnan(all[place])))
      throw LeftAlone(fmt::format("the values of '{}' depend on the batch", name));
  }
  return first;
}

bool Items::is_steady(const std::string& name, std::size_t place) const {
  return !is_dynamic() || network_.tensor(name).values->at(place) == many_->tensor(name).values->at(place);
}

bool Items::has_past_axis(const std::string& name) const {
  return earlier_ != nullptr && network_.tensor(name).shape != earlier_->tensor(name).shape;
}

bool Items::counts_past(const std::string& name) const {
  return earlier_ != nullptr && network_.tensor(name).values && !has_past_axis(name) &&
         network_.tensor(name).values != earlier_->tensor(name).values;
}

double Items::step_with_past(const std::string& name) const {
  const auto &now = network_.tensor(name).values, &before = earlier_->tensor(name).values;
  std::set<double> steps;
  for (std::size_t place = 0; now && before && place < now->size(); ++place)
    steps.insert((*now)[place] - (*before)[place]);
  if (steps.size() != 1 || network_.tensor(name).other_type == "bool")
    throw LeftAlone(
        fmt::format("'{}' changes with the tokens in the cache, but not as their positions do", name));
  return *steps.begin();
}

}  // namespace tilesmith::importing
