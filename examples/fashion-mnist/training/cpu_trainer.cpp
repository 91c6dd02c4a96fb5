// Training in plain loops, on one thread.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "../rung.hpp"
#include "trainer.hpp"

namespace {

using Units = std::array<float, kHidden>;
using Scores = std::array<float, kScores>;

/// to += factor * from
void add(float* to, float factor, const float* from) {
  for (std::size_t unit = 0; unit < kHidden; ++unit) to[unit] += factor * from[unit];
}

Floats transposed(const Floats& matrix, std::size_t columns) {
  Floats result(matrix.size());
  for (std::size_t i = 0; i < matrix.size(); ++i)
    result[i % columns * (matrix.size() / columns) + i / columns] = matrix[i];
  return result;
}

/// One image on its way forward and back. The first layer's weights are transposed, so that every inner loop
/// runs over the hidden units.
class Pass {
 public:
  Pass(const Mlp& mlp, const float* x, std::size_t label) : x_(x) {
    std::copy_n(mlp.hidden.bias.begin(), kHidden, h_.begin());
    for (std::size_t i = 0; i < kPixels; ++i) {
      if (x[i] != 0) add(h_.data(), x[i], &mlp.hidden.w[i * kHidden]);
    }
    for (float& unit : h_) unit = std::max(unit, 0.0F);

    Scores z{};
    for (std::size_t c = 0; c < kScores; ++c)
      z[c] = std::inner_product(h_.begin(), h_.end(), &mlp.scores.w[c * kHidden], mlp.scores.bias[c]);
    const float most = *std::max_element(z.begin(), z.end());
    float total = 0;
    for (const float score : z) total += std::exp(score - most);
    loss_ = std::log(total) + most - z.at(label);

    for (std::size_t c = 0; c < kScores; ++c) {
      dz_[c] = std::exp(z[c] - most) / total - (c == label ? 1.0F : 0.0F);
      add(dh_.data(), dz_[c], &mlp.scores.w[c * kHidden]);
    }
    for (std::size_t unit = 0; unit < kHidden; ++unit) dh_[unit] = h_[unit] > 0 ? dh_[unit] : 0;
  }

  float loss() const { return loss_; }

  void descend(Mlp& mlp, float rate) const {
    for (std::size_t i = 0; i < kPixels; ++i) {
      if (x_[i] != 0) add(&mlp.hidden.w[i * kHidden], -rate * x_[i], dh_.data());
    }
    add(mlp.hidden.bias.data(), -rate, dh_.data());
    for (std::size_t c = 0; c < kScores; ++c) {
      add(&mlp.scores.w[c * kHidden], -rate * dz_[c], h_.data());
      mlp.scores.bias[c] -= rate * dz_[c];
    }
  }

 private:
  const float* x_;
  Units h_{}, dh_{};
  Scores dz_{};
  float loss_ = 0;
};

/// Gives the mean loss.
double run_epoch(Mlp& mlp, const DataSet& set, float rate) {
  const std::size_t images = set.labels.size() / kBatch * kBatch;
  double loss = 0;
  std::vector<Pass> passes;
  for (std::size_t first = 0; first < images; first += kBatch) {
    passes.clear();
    for (std::size_t i = first; i < first + kBatch; ++i)
      loss += passes.emplace_back(mlp, &set.images[i * kPixels], set.labels[i]).loss();
    for (const Pass& pass : passes) pass.descend(mlp, rate / kBatch);
  }
  return loss / static_cast<double>(images);
}

}  // namespace

std::vector<Epoch> train_on_cpu(Mlp& mlp, const DataSet& set, const Floats& rates) {
  mlp.hidden.w = transposed(mlp.hidden.w, kPixels);
  std::vector<Epoch> epochs;
  for (const float rate : rates) {
    Epoch& epoch = epochs.emplace_back();
    epoch.time_us = host_time_us([&] { epoch.loss = run_epoch(mlp, set, rate); });
  }
  mlp.hidden.w = transposed(mlp.hidden.w, kHidden);
  return epochs;
}
