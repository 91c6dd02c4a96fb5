#include "search/strategies/model/surrogate.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <numeric>

namespace tilesmith {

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

// The covariance of points r apart is amplitude * (1 + q) * exp(-q) + kOffset, where q is the root of 3 r.
class Surrogate::Process {
  using Matrix = Eigen::MatrixXf;
  using Vector = Eigen::VectorXf;
  static constexpr float kOffset = 0.5, kJitter = 0.001;

 public:
  explicit Process(const std::vector<double>& usual_weights)
      : weights_(usual_weights.begin(), usual_weights.end()) {}

  void fit(const std::vector<Place>& places, const std::vector<double>& targets, int steps) {
    observed_ = rows_of(places);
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

  Vector means(const std::vector<Place>& places) const {
    return covariances(scaled_distances(rows_of(places))).transpose() * coefficients_;
  }

  std::vector<Prediction> predict(const std::vector<Place>& places) const {
    Matrix across = covariances(scaled_distances(rows_of(places)));
    const Vector means = across.transpose() * coefficients_;
    factors_.matrixL().solveInPlace(across);
    std::vector<Prediction> predictions;
    for (Eigen::Index i = 0; i < means.size(); ++i) {
      const float variance = amplitude_.value() + kOffset - across.col(i).squaredNorm();
      predictions.push_back({means[i], std::sqrt(std::max(variance, 1e-6F))});
    }
    return predictions;
  }

 private:
  Matrix rows_of(const std::vector<Place>& places) const {
    Matrix all(places.size(), weights_.size());
    for (Eigen::Index i = 0; i < all.rows(); ++i)
      all.row(i) = Eigen::Map<const Eigen::RowVectorXf>(places[i].data(), all.cols());
    return all;
  }

  /// From each observation to `place`, along one coordinate.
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

  std::vector<Hyperparameter> weights_;
  Hyperparameter amplitude_{1}, noise_{0.03};

  Matrix observed_;
  Eigen::LLT<Matrix> factors_;
  Vector coefficients_;
};

Surrogate::Surrogate(const std::vector<double>& usual_weights)
    : process_(std::make_unique<Process>(usual_weights)) {}
Surrogate::Surrogate(Surrogate&& other) noexcept = default;
Surrogate& Surrogate::operator=(Surrogate&& other) noexcept = default;
Surrogate::~Surrogate() = default;

void Surrogate::fit(const std::vector<Place>& places, const std::vector<double>& values) {
  const Eigen::Map<const Eigen::ArrayXd> raw(values.data(), std::ssize(values));
  centre_ = raw.mean();
  scale_ = std::max(std::sqrt((raw - centre_).square().mean()), 1e-9);
  std::vector<double> targets = values;
  for (double& target : targets) target = (target - centre_) / scale_;

  const std::size_t interval = places.size() < 50 ? 1 : places.size() < 100 ? 2 : 4;
  process_->fit(places, targets, fits_ == 0 ? 10 : fits_ % interval == 0 ? 2 : 0);
  ++fits_;
}

std::vector<Surrogate::Prediction> Surrogate::predict(const std::vector<Place>& places) const {
  std::vector<Prediction> predictions = process_->predict(places);
  for (Prediction& prediction : predictions)
    prediction = {centre_ + scale_ * prediction.mean, scale_ * prediction.deviation};
  return predictions;
}

std::vector<double> Surrogate::means(const std::vector<Place>& places) const {
  std::vector<double> all;
  for (const float mean : process_->means(places)) all.push_back(centre_ + scale_ * mean);
  return all;
}

}  // namespace tilesmith
