#include "search/strategies/surrogate.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace tilesmith {

/// One way in which two values of a parameter can be apart.
struct DistanceTerm {
  std::size_t param;
  std::vector<float> places;  ///< For each value. Without them, all values are equally far apart.
  double usual_weight;

  float place(const Choices& point) const {
    return places.empty() ? static_cast<float>(point[param]) : places[point[param]];
  }
};

/// A positive number that is climbed by its logarithm, near where it starts.
class Hyperparameter {
 public:
  explicit Hyperparameter(double start) : start_(std::log(start)), log_(start_) {}

  float value() const { return static_cast<float>(std::exp(log_)); }

  /// `slope` is that of the log likelihood. Steps are scaled as in Adam.
  void climb(double slope) {
    constexpr double kRate = 0.15, kDecay = 0.9;
    slope -= log_ - start_;
    squares_ = kDecay * squares_ + (1 - kDecay) * slope * slope;
    seen_ = kDecay * seen_ + (1 - kDecay);
    log_ += kRate * slope / (std::sqrt(squares_ / seen_) + 0.001);
  }

 private:
  double start_, log_, squares_ = 0, seen_ = 0;
};

namespace {

/// Empty unless it has more than four values, all numbers.
std::vector<float> powers_of_two(const std::vector<Value>& values) {
  if (values.size() <= 4 || !std::all_of(values.begin(), values.end(), std::mem_fn(&Value::is_number)))
    return {};
  std::vector<float> flags;
  for (const Value& value : values) {
    int exponent = 0;
    flags.push_back(std::frexp(value.as_number(), &exponent) == 0.5 ? 1 : 0);
  }
  return flags;
}

/// On [0, 1]: by logarithm if all are positive numbers, and otherwise evenly, with numbers in order.
std::vector<float> places_of(const std::vector<Value>& values) {
  std::vector<std::size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  const bool numeric = std::all_of(values.begin(), values.end(), std::mem_fn(&Value::is_number));
  if (numeric) {
    std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
      return values[a].as_number() < values[b].as_number();
    });
  }
  const auto logarithm = [&](std::size_t i) { return std::log(values[i].as_number()); };
  const double range = numeric ? logarithm(order.back()) - logarithm(order.front()) : 0;
  std::vector<float> places(values.size());
  for (std::size_t rank = 0; rank < order.size(); ++rank) {
    places[order[rank]] =
        static_cast<float>(std::isfinite(range) && range > 0
                               ? (logarithm(order[rank]) - logarithm(order.front())) / range
                               : static_cast<double>(rank) / static_cast<double>(order.size() - 1));
  }
  return places;
}

std::vector<DistanceTerm> terms_of(const std::vector<Parameter>& params) {
  std::vector<DistanceTerm> terms;
  for (std::size_t param = 0; param < params.size(); ++param) {
    const std::vector<Value>& values = params[param].values;
    if (values.size() > 1) terms.push_back({param, {}, values.size() == 2 ? 0.15 : 0.03});
    if (values.size() > 2) terms.push_back({param, places_of(values), 0.25});
    const std::vector<float> flags = powers_of_two(values);
    const auto powers = std::count(flags.begin(), flags.end(), 1);
    if (powers >= 2 && powers < std::ssize(flags)) terms.push_back({param, flags, 0.08});
  }
  const auto varied = std::count_if(params.begin(), params.end(),
                                    [](const Parameter& param) { return param.values.size() > 1; });
  for (DistanceTerm& term : terms) term.usual_weight *= 6 / static_cast<double>(varied);
  return terms;
}

}  // namespace

// The covariance of points r apart is amplitude * (1 + q) * exp(-q) + kOffset, where q is the root of 3 r.
class Surrogate::Process {
  using Matrix = Eigen::MatrixXf;
  using Vector = Eigen::VectorXf;
  static constexpr float kOffset = 0.5, kJitter = 0.001;

 public:
  explicit Process(const std::vector<Parameter>& params) : terms_(terms_of(params)) {
    for (const DistanceTerm& term : terms_) weights_.emplace_back(term.usual_weight);
    for (const Parameter& param : params) powers_.push_back(powers_of_two(param.values));
  }

  void fit(const std::vector<Choices>& points, const std::vector<double>& targets, int steps) {
    observed_ = places(points);
    const Vector wanted =
        Eigen::Map<const Eigen::VectorXd>(targets.data(), std::ssize(targets)).cast<float>();
    for (;; --steps) {
      const Matrix q = scaled_distances(observed_);
      Matrix covariance = covariances(q);
      covariance.diagonal().array() += noise_.value() + kJitter;
      factors_.compute(covariance);
      coefficients_ = factors_.solve(wanted);
      if (steps == 0 || !coefficients_.allFinite()) return;
      climb(q);
    }
  }

  std::vector<Prediction> predict(const std::vector<Choices>& points) const {
    Matrix across = covariances(scaled_distances(places(points)));
    const Vector means = across.transpose() * coefficients_;
    factors_.matrixL().solveInPlace(across);
    std::vector<Prediction> predictions;
    for (Eigen::Index i = 0; i < means.size(); ++i) {
      const float variance = amplitude_.value() + kOffset - across.col(i).squaredNorm();
      predictions.push_back({means[i], std::sqrt(std::max(variance, 1e-6F))});
    }
    return predictions;
  }

  int odd_values(const Choices& point) const {
    int count = 0;
    for (std::size_t param = 0; param < point.size(); ++param)
      count += !powers_[param].empty() && powers_[param][point[param]] == 0 ? 1 : 0;
    return count;
  }

 private:
  /// A row for each point, and a column for each term.
  Matrix places(const std::vector<Choices>& points) const {
    Matrix all(points.size(), terms_.size());
    for (Eigen::Index term = 0; term < all.cols(); ++term) {
      for (Eigen::Index i = 0; i < all.rows(); ++i) all(i, term) = terms_[term].place(points[i]);
    }
    return all;
  }

  /// From each observation to `place`, by one term. Places of different values of a plain term differ by 1 or
  /// more.
  auto gaps(Eigen::Index term, float place) const {
    return (observed_.col(term).array() - place).abs().min(1.0F);
  }

  /// q, with a row for each observation and a column for each of `others`.
  Matrix scaled_distances(const Matrix& others) const {
    Matrix distances = Matrix::Zero(observed_.rows(), others.rows());
    for (Eigen::Index term = 0; term < others.cols(); ++term) {
      const float weight = 3 * weights_[term].value();
      for (Eigen::Index i = 0; i < others.rows(); ++i)
        distances.col(i).array() += weight * gaps(term, others(i, term));
    }
    return distances.cwiseSqrt();
  }

  Matrix covariances(const Matrix& q) const {
    return amplitude_.value() * (1 + q.array()) * (-q.array()).exp() + kOffset;
  }

  void climb(const Matrix& q) {
    // The slope of the log likelihood by each covariance.
    const Matrix slopes =
        (coefficients_ * coefficients_.transpose() - factors_.solve(Matrix::Identity(q.rows(), q.cols()))) /
        2;
    const Eigen::ArrayXXf decayed = amplitude_.value() * slopes.array() * (-q.array()).exp();
    for (Eigen::Index term = 0; term < observed_.cols(); ++term) {
      double sum = 0;
      for (Eigen::Index i = 0; i < q.cols(); ++i)
        sum += (decayed.col(i) * gaps(term, observed_(i, term))).sum();
      weights_[term].climb(-1.5 * weights_[term].value() * sum);
    }
    amplitude_.climb((decayed * (1 + q.array())).sum());
    noise_.climb(noise_.value() * slopes.trace());
  }

  std::vector<DistanceTerm> terms_;
  std::vector<std::vector<float>> powers_;
  std::vector<Hyperparameter> weights_;
  Hyperparameter amplitude_{1}, noise_{0.03};

  Matrix observed_;
  Eigen::LLT<Matrix> factors_;
  Vector coefficients_;
};

Surrogate::Surrogate(const std::vector<Parameter>& params) : process_(std::make_unique<Process>(params)) {}
Surrogate::Surrogate(Surrogate&& other) noexcept = default;
Surrogate& Surrogate::operator=(Surrogate&& other) noexcept = default;
Surrogate::~Surrogate() = default;

void Surrogate::fit(const std::vector<Choices>& points, const std::vector<double>& targets, int steps) {
  process_->fit(points, targets, steps);
}

std::vector<Surrogate::Prediction> Surrogate::predict(const std::vector<Choices>& points) const {
  return process_->predict(points);
}

int Surrogate::odd_values(const Choices& point) const {
  return process_->odd_values(point);
}

}  // namespace tilesmith
