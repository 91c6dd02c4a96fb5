#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

using Floats = std::vector<float>;

constexpr std::size_t kSide = 28, kScaledSide = 70, kClasses = 10;

struct DataSet {
  Floats images;  ///< From 0 to 1.
  std::vector<std::uint8_t> labels;
};

constexpr const char* kDebianData = "/usr/share/datasets/fashion-mnist";

/// From a folder of IDX files, gzipped or not. `part` is "train" or "t10k".
DataSet read_set(const std::filesystem::path& folder, const std::string& part);

/// To kScaledSide. Each pixel takes the nearest one.
Floats scale_up(const Floats& images);

/// A layer of `outputs` filters or units, as PyTorch stores it.
struct Weights {
  std::size_t outputs, terms;
  Floats w, bias;
};

struct Cnn {
  Weights conv1, conv2, hidden, scores;
};
struct Mlp {
  Weights hidden, scores;
};

/// From the folder that train.py writes.
Cnn read_cnn(const std::filesystem::path& folder);
Mlp read_mlp(const std::filesystem::path& folder);
