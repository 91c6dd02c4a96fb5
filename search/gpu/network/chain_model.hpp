#pragma once

#include <memory>

#include "search/gpu/network/options.hpp"

namespace tilesmith {

/// Learns what each option costs in the chain, from times of the whole network.
///
/// A gain of a microsecond drowns in the noise of one lap, and there are hundreds of options, so they cannot
/// be raced one by one. Each tried schedule varies all of them at once, and a Bayesian linear regression
/// tells their effects apart. So every lap adds to what is known of every option.
class ChainModel {
 public:
  /// Both must outlive it.
  ChainModel(const NetworkProblem& network, const NetworkOptions& options, std::uint64_t seed);
  ~ChainModel();

  /// How many alternatives there are to the first choice.
  std::size_t alternatives() const;

  /// The best choice for costs that are drawn from what is known. So doubtful options get tried.
  NetworkChoice propose();
  NetworkChoice best() const;

  /// The times were taken in turns. Only their differences count, as clocks drift from round to round.
  void observe(const std::vector<NetworkChoice>& round, const std::vector<double>& times_us);

 private:
  class Regression;

  std::size_t serial_cost(std::size_t step) const { return first_serial_ + step; }
  NetworkChoice cheapest(const std::vector<double>& costs) const;
  std::vector<double> counts(const NetworkChoice& choice) const;

  const NetworkProblem& network_;
  const NetworkOptions& options_;
  // The unknown costs: for each layer, one that its kernels share and one for each kernel. Then for each
  // step, what it adds if it could overlap and does not.
  std::vector<std::size_t> first_of_layer_;
  std::size_t first_serial_ = 0;
  std::unique_ptr<Regression> regression_;
};

}  // namespace tilesmith
