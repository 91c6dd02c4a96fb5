#include "search/gpu/network/chain_model.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "core/base/lists.hpp"
#include "core/base/statistics.hpp"

namespace tilesmith {

/// It works on unknowns that are scaled to a standard normal prior.
class ChainModel::Regression {
 public:
  Regression(const std::vector<double>& means, const std::vector<double>& deviations, std::uint64_t seed)
      : means_(vector_of(means)),
        deviations_(vector_of(deviations)),
        gram_(Eigen::MatrixXd::Zero(means_.size(), means_.size())),
        moments_(Eigen::VectorXd::Zero(means_.size())),
        random_(seed) {
    solve();
  }

  std::vector<double> mean() const { return unscaled(solution_); }

  std::vector<double> draw() {
    Eigen::VectorXd noise(means_.size());
    for (double& value : noise) value = std::normal_distribution()(random_);
    return unscaled(solution_ + precision_.matrixU().solve(noise));
  }

  void add_round(const std::vector<std::vector<double>>& counts, const std::vector<double>& times) {
    Eigen::MatrixXd rows(counts.size(), means_.size());
    for (Eigen::Index i = 0; i < rows.rows(); ++i) rows.row(i) = vector_of(counts[i]);
    Eigen::VectorXd surprises = vector_of(times) - rows * means_;
    rows = rows * deviations_.asDiagonal();
    rows.rowwise() -= rows.colwise().mean().eval();
    surprises.array() -= surprises.mean();
    gram_ += rows.transpose() * rows;
    moments_ += rows.transpose() * surprises;
    squares_ += surprises.squaredNorm();
    freedom_ += static_cast<double>(rows.rows() - 1);
    estimate_noise(median(times));
  }

 private:
  static Eigen::VectorXd vector_of(const std::vector<double>& values) {
    return Eigen::VectorXd::Map(values.data(), std::ssize(values));
  }

  std::vector<double> unscaled(const Eigen::VectorXd& scaled) const {
    const Eigen::VectorXd costs = means_ + deviations_.cwiseProduct(scaled);
    return {costs.begin(), costs.end()};
  }

  void solve() {
    precision_.compute(gram_ / variance_ + Eigen::MatrixXd::Identity(gram_.rows(), gram_.cols()));
    solution_ = precision_.solve(moments_ / variance_);
  }

  // The noise includes what a sum of costs cannot explain, such as two kernels that suit each other. A usual
  // value counts as a few observations, since a first round fits any number of unknowns exactly.
  void estimate_noise(double whole_us) {
    constexpr double kUsualShare = 0.003, kUsualUs = 0.2, kUsualWeight = 4;
    const double usual = std::pow(kUsualShare * whole_us + kUsualUs, 2);
    if (!std::exchange(has_noise_, true)) variance_ = usual;
    solve();
    const Eigen::MatrixXd root =
        precision_.matrixL().solve(Eigen::MatrixXd::Identity(gram_.rows(), gram_.cols()));
    const double fitted = static_cast<double>(gram_.rows()) - root.squaredNorm();
    const double residue = squares_ - 2 * solution_.dot(moments_) + solution_.dot(gram_ * solution_);
    variance_ =
        (std::max(residue, 0.0) + kUsualWeight * usual) / (std::max(freedom_ - fitted, 0.0) + kUsualWeight);
    solve();
  }

  Eigen::VectorXd means_, deviations_;
  Eigen::MatrixXd gram_;
  Eigen::VectorXd moments_, solution_;
  Eigen::LLT<Eigen::MatrixXd> precision_;
  double squares_ = 0, freedom_ = 0, variance_ = 1;
  bool has_noise_ = false;
  std::mt19937_64 random_;
};

// Alone, a layer ran on a cold cache and after itself. In the chain all its kernels may gain or lose much,
// and each a little more or less than the others.
ChainModel::ChainModel(const NetworkProblem& network, const NetworkOptions& options, std::uint64_t seed)
    : network_(network), options_(options) {
  constexpr double kLayerShare = 0.3, kLayerUs = 1, kKernelShare = 0.08, kKernelUs = 0.5, kSerialUs = 1;
  std::vector<double> means, deviations;
  const auto expect = [&](double mean, double deviation) {
    means.push_back(mean);
    deviations.push_back(deviation);
  };
  for (const std::vector<NetworkOptions::Kernel>& kernels : options.layers) {
    first_of_layer_.push_back(means.size());
    expect(0, kernels.empty() ? 0 : kLayerShare * kernels.front().alone_us + kLayerUs);
    for (const NetworkOptions::Kernel& kernel : kernels)
      expect(kernel.alone_us, kKernelShare * kernel.alone_us + kKernelUs);
  }
  first_serial_ = means.size();
  for (std::size_t step = 0; step < network.steps.size(); ++step) expect(kSerialUs, kSerialUs);
  regression_ = std::make_unique<Regression>(means, deviations, seed);
}

ChainModel::~ChainModel() = default;

std::size_t ChainModel::alternatives() const {
  std::size_t count = options_.fused.size();
  for (const auto& kernels : options_.layers) count += kernels.empty() ? 0 : kernels.size() - 1;
  for (std::size_t step = 1; step < network_.steps.size(); ++step)
    count += contains(options_.layers[options_.layer_of[step]], true, &NetworkOptions::Kernel::can_overlap)
                 ? 1
                 : 0;
  return count;
}

NetworkChoice ChainModel::propose() {
  return cheapest(regression_->draw());
}

NetworkChoice ChainModel::best() const {
  return cheapest(regression_->mean());
}

void ChainModel::observe(const std::vector<NetworkChoice>& round, const std::vector<double>& times_us) {
  regression_->add_round(transformed(round, [this](const NetworkChoice& choice) { return counts(choice); }),
                         times_us);
}

/// How often a run pays each cost.
std::vector<double> ChainModel::counts(const NetworkChoice& choice) const {
  std::vector<double> made(serial_cost(network_.steps.size()));
  const std::vector<std::size_t> order = network_.running_order(choice.fused);
  for (const std::size_t step : order) {
    const std::size_t layer = options_.layer_of[step], kernel = choice.kernels[layer];
    ++made[first_of_layer_[layer]];
    ++made[first_of_layer_[layer] + 1 + kernel];
    if (step != order.front() && options_.layers[layer][kernel].can_overlap && !choice.overlaps[step])
      ++made[serial_cost(step)];
  }
  return made;
}

NetworkChoice ChainModel::cheapest(const std::vector<double>& costs) const {
  NetworkChoice choice = NetworkChoice::first(options_);
  for (std::size_t layer = 0; layer < options_.layers.size(); ++layer) {
    const auto first = costs.begin() + static_cast<std::ptrdiff_t>(first_of_layer_[layer]) + 1;
    choice.kernels[layer] = std::min_element(first, first + std::ssize(options_.layers[layer])) - first;
  }
  for (std::size_t step = 0; step < network_.steps.size(); ++step)
    choice.overlaps[step] = costs[serial_cost(step)] >= 0;

  const auto cost_of = [&](std::size_t step) {
    const std::size_t layer = options_.layer_of[step], kernel = choice.kernels[layer];
    const bool is_serial = options_.layers[layer][kernel].can_overlap && !choice.overlaps[step];
    return costs[first_of_layer_[layer]] + costs[first_of_layer_[layer] + 1 + kernel] +
           (is_serial ? costs[serial_cost(step)] : 0);
  };
  std::map<std::size_t, double> gains;
  for (const std::size_t fused : options_.fused) {
    double gain = -cost_of(fused);
    for (const std::size_t step : network_.steps[fused].replaces) gain += cost_of(step);
    if (gain > 0) gains[fused] = gain;
  }
  choice.fused = most_gainful(network_, gains);
  return choice;
}

}  // namespace tilesmith
