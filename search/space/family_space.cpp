#include "search/space/family_space.hpp"

#include <algorithm>

#include "search/space/random.hpp"

namespace tilesmith {
namespace {

constexpr std::size_t kMostVisits = 8'000'000;
constexpr std::size_t kMostListed = 1'000'000;
constexpr std::size_t kMostDraws = 1'000'000;
constexpr std::size_t kSampleSize = 20'000;

/// How many of the leading parameters a rule needs before it can be checked.
std::size_t params_needed(const Rule& rule, std::size_t params) {
  const std::vector<std::size_t>& variables = rule.formula.variables();
  const auto end = std::lower_bound(variables.begin(), variables.end(), params);
  return end == variables.begin() ? 0 : *std::prev(end) + 1;
}

}  // namespace

/// Walks the combinations depth first, and cuts a branch as soon as a rule can be checked and fails.
class FamilySpace::Lister {
 public:
  explicit Lister(FamilySpace& space)
      : space_(space),
        params_(space.description().params),
        variables_(space.description().variables(space.description().first_values())),
        choices_(params_.size()),
        rules_at_(params_.size() + 1),
        below_(params_.size() + 1, 1) {
    // A rule prunes as early as it can, but its errors are due only after the rules written before it,
    // which may guard it: "B * C != 0", then "A % B == 0".
    std::size_t depth = 0;
    for (RuleEffect& effect : space.effects_) {
      const std::size_t earliest = params_needed(*effect.rule, params_.size());
      depth = std::max(depth, earliest);
      if (earliest < depth) rules_at_[earliest].emplace_back(&effect, false);
      rules_at_[depth].emplace_back(&effect, true);
    }
    for (std::size_t i = params_.size(); i-- > 0;)
      below_[i] = below_[i + 1] * static_cast<double>(params_[i].values.size());
  }

  /// False if it gave up.
  bool walk(std::size_t depth = 0) {
    if (++visits_ > kMostVisits) return false;
    for (const auto& [effect, is_due] : rules_at_[depth]) {
      if (!allows(*effect->rule, is_due)) {
        effect->removed += below_[depth];
        return true;
      }
    }
    if (depth == params_.size()) {
      space_.rows_.insert(space_.rows_.end(), choices_.begin(), choices_.end());
      return ++space_.size_ <= kMostListed;
    }
    for (choices_[depth] = 0; choices_[depth] < params_[depth].values.size(); ++choices_[depth]) {
      variables_[depth] = params_[depth].values[choices_[depth]];
      if (!walk(depth + 1)) return false;
    }
    return true;
  }

 private:
  bool allows(const Rule& rule, bool is_due) const {
    try {
      return rule.formula.holds(variables_);
    } catch (const InputError&) {
      if (is_due) throw;
      return true;
    }
  }

  FamilySpace& space_;
  const std::vector<Parameter>& params_;
  std::vector<Value> variables_;
  Choices choices_;
  std::vector<std::vector<std::pair<RuleEffect*, bool>>> rules_at_;
  std::vector<double> below_;
  std::size_t visits_ = 0;
};

FamilySpace::FamilySpace(const Description& description) : description_(&description) {
  for (const Rule& rule : description.constraints) effects_.push_back({&rule});
  for (const Rule& rule : description.valid_when) effects_.push_back({&rule});
  sampled_ = !Lister(*this).walk();
  count_ = static_cast<double>(size_);
  if (sampled_) sample();
}

void FamilySpace::sample() {
  for (RuleEffect& effect : effects_) effect.removed = 0;
  Random random(0);
  std::vector<Choices> members;
  std::size_t draws = 0;
  for (; draws < kMostDraws && members.size() < kSampleSize; ++draws) {
    Choices choices;
    for (const Parameter& param : description_->params) choices.push_back(random.below(param.values.size()));
    if (const auto rule = broken_rule(choices)) {
      ++effects_[*rule].removed;
    } else {
      members.push_back(std::move(choices));
    }
  }
  const double scale = combinations() / static_cast<double>(draws);
  for (RuleEffect& effect : effects_) effect.removed *= scale;
  count_ = std::max(count_, static_cast<double>(members.size()) * scale);
  // Under rules too tight to hit by chance, what the walk found makes up the sample.
  for (std::size_t place = 0; place < size_ && members.size() < kSampleSize; ++place)
    members.push_back(at(place));
  keep(std::move(members));
}

void FamilySpace::keep(std::vector<Choices> members) {
  std::sort(members.begin(), members.end());
  members.erase(std::unique(members.begin(), members.end()), members.end());
  rows_ = std::vector<std::uint32_t>();
  for (const Choices& choices : members) rows_.insert(rows_.end(), choices.begin(), choices.end());
  size_ = members.size();
}

void FamilySpace::restrict_to(std::vector<Choices> members) {
  keep(std::move(members));
  sampled_ = false;
  count_ = static_cast<double>(size_);
}

std::optional<std::size_t> FamilySpace::broken_rule(const Choices& choices) const {
  const std::vector<Value> variables = description_->variables(values(choices));
  for (std::size_t i = 0; i < effects_.size(); ++i) {
    if (!effects_[i].rule->formula.holds(variables)) return i;
  }
  return std::nullopt;
}

Choices FamilySpace::at(std::size_t place) const {
  const std::size_t width = description_->params.size();
  return {rows_.data() + place * width, rows_.data() + (place + 1) * width};
}

double FamilySpace::combinations() const {
  double product = 1;
  for (const Parameter& param : description_->params) product *= static_cast<double>(param.values.size());
  return product;
}

bool FamilySpace::contains(const Choices& choices) const {
  if (sampled_) return !broken_rule(choices);
  std::size_t low = 0, high = size_;
  while (low < high) {
    const std::size_t middle = (low + high) / 2;
    if (at(middle) < choices) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low < size_ && at(low) == choices;
}

Assignment FamilySpace::values(const Choices& choices) const {
  Assignment values;
  values.reserve(choices.size());
  for (std::size_t i = 0; i < choices.size(); ++i)
    values.push_back(description_->params[i].values[choices[i]]);
  return values;
}

std::optional<Choices> FamilySpace::locate(const Candidate& candidate) const {
  if (candidate.names.size() != description_->params.size()) return std::nullopt;
  Choices choices;
  for (const Parameter& param : description_->params) {
    const auto name = std::find(candidate.names.begin(), candidate.names.end(), param.name);
    if (name == candidate.names.end()) return std::nullopt;
    const Value& wanted = candidate.values[name - candidate.names.begin()];
    const auto value = std::find(param.values.begin(), param.values.end(), wanted);
    if (value == param.values.end()) return std::nullopt;
    choices.push_back(value - param.values.begin());
  }
  return contains(choices) ? std::optional(choices) : std::nullopt;
}

}  // namespace tilesmith
