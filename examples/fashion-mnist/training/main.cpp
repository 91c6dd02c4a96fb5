// Trains the MLP on each rung, from plain loops to tuned tensor cores, with one seed and one schedule.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <random>

#include "../rung.hpp"
#include "trainer.hpp"

namespace {

namespace fs = std::filesystem;

struct Level {
  const char *id, *name;
  Trainer* train;
};
constexpr std::array<Level, 4> kLevels{{{"cpu", "CPU, 1 thread", train_on_cpu},
                                        {"naive", "Naive CUDA", train_naive},
                                        {"tiled", "Tuned f32", train_in_f32},
                                        {"tensor", "Tensor cores", train_on_tensor_cores}}};

/// For each epoch. It ends low, so that the accuracy does not hang on the last few batches.
constexpr std::array kRates{0.2F, 0.2F, 0.1F, 0.05F, 0.01F};

/// How far a rung's accuracy may be from the CPU's, in points.
constexpr double kMostGap = 0.3;

/// From the distribution that PyTorch's Linear starts with.
Weights random_layer(std::size_t outputs, std::size_t terms, std::mt19937& random) {
  const float bound = 1 / std::sqrt(static_cast<float>(terms));
  Weights layer{outputs, terms, Floats(outputs * terms), Floats(outputs)};
  for (Floats* values : {&layer.w, &layer.bias}) {
    for (float& value : *values) value = std::uniform_real_distribution<float>(-bound, bound)(random);
  }
  return layer;
}

/// In percent. The CPU classifies for every rung, so only the training differs.
double accuracy(const Mlp& mlp, const DataSet& set) {
  const Rung rung = run_on_cpu(mlp, set.images);
  std::size_t right = 0;
  for (std::size_t i = 0; i < set.labels.size(); ++i) right += rung.guess(i) == set.labels[i] ? 1 : 0;
  return 100.0 * static_cast<double>(right) / static_cast<double>(set.labels.size());
}

double median_us(std::vector<Epoch> epochs) {
  std::sort(epochs.begin(), epochs.end(),
            [](const Epoch& a, const Epoch& b) { return a.time_us < b.time_us; });
  return epochs[epochs.size() / 2].time_us;
}

// ---- For compare.py

/// In the order of PyTorch's `parameters()`.
Floats flattened(const Mlp& mlp) {
  Floats all;
  for (const Floats* part : {&mlp.hidden.w, &mlp.hidden.bias, &mlp.scores.w, &mlp.scores.bias})
    all.insert(all.end(), part->begin(), part->end());
  return all;
}

/// They show in what the first step does to the weights. A large rate keeps rounding out of the difference.
Floats first_gradients(const Level& level, Mlp mlp, const DataSet& set) {
  constexpr float kRate = 1024;
  const DataSet batch{Floats(set.images.begin(), set.images.begin() + std::ptrdiff_t{kBatch} * kPixels),
                      {set.labels.begin(), set.labels.begin() + kBatch}};
  Floats gradients = flattened(mlp);
  level.train(mlp, batch, {kRate});
  const Floats after = flattened(mlp);
  for (std::size_t i = 0; i < after.size(); ++i) gradients[i] = (gradients[i] - after[i]) / kRate;
  return gradients;
}

void save(const fs::path& path, const Floats& values) {
  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(values.data()),
             static_cast<std::streamsize>(values.size() * sizeof(float)));
  if (!file.flush()) throw std::runtime_error(path.string() + ": cannot be written");
}

// ---- The ladder

/// Writes to `results` too, unless that is empty.
void climb(const fs::path& data, const fs::path& results) {
  const DataSet set = read_set(data, "train"), test = read_set(data, "t10k");
  const std::size_t steps = set.labels.size() / kBatch;
  if (steps == 0) throw std::runtime_error(data.string() + ": there are too few training images for a batch");
  std::mt19937 random;
  const Mlp start{random_layer(kHidden, kPixels, random), random_layer(kScores, kHidden, random)};
  if (!results.empty()) save(results / "start.bin", flattened(start));

  std::printf("%zu epochs of %zu steps at batch %d\n\n%-16s%12s%12s%11s%12s%11s%10s\n", kRates.size(), steps,
              kBatch, "", "epoch, ms", "step, us", "speed-up", "first loss", "last loss", "accuracy");
  double cpu_us = 0, cpu_accuracy = 0, gap = 0;
  for (const Level& level : kLevels) {
    Mlp mlp = start;
    const std::vector<Epoch> epochs = level.train(mlp, set, {kRates.begin(), kRates.end()});
    const double time_us = median_us(epochs), right = accuracy(mlp, test);
    if (level.train == train_on_cpu) cpu_us = time_us, cpu_accuracy = right;
    gap = std::max(gap, std::abs(right - cpu_accuracy));
    std::printf("%-16s%12.2f%12.2f%10.1fx%12.4f%11.4f%9.2f%%\n", level.name, time_us / 1000,
                time_us / static_cast<double>(steps), cpu_us / time_us, epochs.front().loss,
                epochs.back().loss, right);
    std::fflush(stdout);
    if (results.empty()) continue;
    save(results / (level.id + std::string("-gradients.bin")), first_gradients(level, start, set));
    save(results / (level.id + std::string("-epoch.bin")),
         {static_cast<float>(time_us), static_cast<float>(epochs.front().loss)});
  }
  if (gap > kMostGap) throw std::runtime_error("a rung's accuracy is too far from the CPU's");
}

}  // namespace

int main(int argc, char** argv) {
  const bool saves = argc > 2 && argv[1] == std::string("--save");
  const char* results = saves ? argv[2] : "";
  if (saves) argc -= 2, argv += 2;
  if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
    std::fputs("usage: train-mlp [--save FOLDER] [IDX_FOLDER]\n", stderr);
    return 2;
  }
  try {
    climb(argc > 1 ? argv[1] : kDebianData, results);
  } catch (const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
