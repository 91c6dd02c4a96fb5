#include "data_set.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <memory>
#include <stdexcept>

namespace {

namespace fs = std::filesystem;
using Bytes = std::vector<std::uint8_t>;

[[noreturn]] void refuse(const fs::path& path, const std::string& why) {
  throw std::runtime_error(path.string() + ": " + why);
}

// zlib reads a plain file too.
Bytes read_all(const fs::path& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) refuse(path, "cannot be read; install dataset-fashion-mnist, or name a folder of IDX files");
  Bytes bytes;
  std::array<std::uint8_t, 1 << 16> block{};
  for (int got = 0; (got = gzread(file.get(), block.data(), block.size())) != 0;) {
    if (got < 0) refuse(path, "is damaged");
    bytes.insert(bytes.end(), block.begin(), block.begin() + got);
  }
  return bytes;
}

/// The bytes of an array of any number of items, each of the shape `sides`.
Bytes read_idx(fs::path path, const std::vector<std::size_t>& sides) {
  if (!fs::exists(path)) path += ".gz";
  Bytes bytes = read_all(path);
  const std::size_t axes = sides.size() + 1, header_bytes = 4 * (1 + axes);
  const auto word = [&bytes](std::size_t place) {
    std::size_t value = 0;
    for (std::size_t i = 0; i < 4; ++i) value = value << 8U | bytes[4 * place + i];
    return value;
  };
  constexpr std::size_t kUnsignedBytes = 0x800;
  if (bytes.size() < header_bytes || word(0) != kUnsignedBytes + axes)
    refuse(path, "is not the IDX file that its name says");
  std::size_t count = word(1);
  for (std::size_t i = 0; i < sides.size(); ++i) {
    if (word(2 + i) != sides[i]) refuse(path, "its images are not 28 x 28");
    count *= sides[i];
  }
  if (bytes.size() != header_bytes + count) refuse(path, "is not as long as its header says");
  bytes.erase(bytes.begin(), bytes.begin() + static_cast<std::ptrdiff_t>(header_bytes));
  return bytes;
}

/// Fills in layers that have only their sizes.
void read_weights(const fs::path& path, std::initializer_list<Weights*> layers) {
  std::ifstream file(path, std::ios::binary);
  if (!file) refuse(path, "cannot be read; train.py writes it");
  const auto read = [&file](Floats& values, std::size_t count) {
    values.resize(count);
    file.read(reinterpret_cast<char*>(values.data()), static_cast<std::streamsize>(count * sizeof(float)));
  };
  for (Weights* layer : layers) {
    read(layer->w, layer->outputs * layer->terms);
    read(layer->bias, layer->outputs);
  }
  if (!file || file.peek() != EOF) refuse(path, "has the wrong size for this network; train it again");
}

}  // namespace

DataSet read_set(const fs::path& folder, const std::string& part) {
  const Bytes pixels = read_idx(folder / (part + "-images-idx3-ubyte"), {kSide, kSide});
  DataSet set{Floats(pixels.size()), read_idx(folder / (part + "-labels-idx1-ubyte"), {})};
  if (set.labels.empty() || pixels.size() != set.labels.size() * kSide * kSide)
    refuse(folder, "there must be some images, and one label for each");
  if (*std::max_element(set.labels.begin(), set.labels.end()) >= kClasses)
    refuse(folder, "a label is above 9");
  std::transform(pixels.begin(), pixels.end(), set.images.begin(), [](float pixel) { return pixel / 255; });
  return set;
}

Floats scale_up(const Floats& images) {
  const auto nearest = [](std::size_t i) { return (2 * i + 1) * kSide / (2 * kScaledSide); };
  Floats scaled;
  for (std::size_t start = 0; start < images.size(); start += kSide * kSide) {
    for (std::size_t y = 0; y < kScaledSide; ++y) {
      for (std::size_t x = 0; x < kScaledSide; ++x)
        scaled.push_back(images[start + nearest(y) * kSide + nearest(x)]);
    }
  }
  return scaled;
}

Cnn read_cnn(const fs::path& folder) {
  Cnn cnn{{12, 25, {}, {}}, {24, 300, {}, {}}, {32, 4704, {}, {}}, {kClasses, 32, {}, {}}};
  read_weights(folder / "cnn.bin", {&cnn.conv1, &cnn.conv2, &cnn.hidden, &cnn.scores});
  return cnn;
}

Mlp read_mlp(const fs::path& folder) {
  Mlp mlp{{128, kSide * kSide, {}, {}}, {kClasses, 128, {}, {}}};
  read_weights(folder / "mlp.bin", {&mlp.hidden, &mlp.scores});
  return mlp;
}
