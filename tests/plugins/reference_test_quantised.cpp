#include <algorithm>
#include <array>
#include <cstdint>

#include "tests/plugins/reference_shim.hpp"

namespace tilesmith::host_kernel::quantised {

reference::Index N, K, GROUP_SIZE;
int CODE_BITS;
bool IS_NBITS, IS_AWQ, ZEROS_ARE_ONE_LESS, HAS_PACKED_ZEROS, HAS_FLOATING_ZEROS, HAS_G_IDX;

#include "plugins/gemm/quantised/reference.cu"

using Matrix = std::vector<std::vector<unsigned>>;

void set_layout(std::string_view layout, std::string_view zero_points) {
  IS_NBITS = layout == "nbits";
  IS_AWQ = layout == "awq";
  ZEROS_ARE_ONE_LESS = layout == "gptq";
  HAS_PACKED_ZEROS = zero_points == "packed";
  HAS_FLOATING_ZEROS = zero_points == "floating";
}

Matrix flipped(const Matrix& matrix) {
  Matrix result(matrix.front().size());
  for (const auto& row : matrix) {
    for (std::size_t i = 0; i < row.size(); ++i) result[i].push_back(row[i]);
  }
  return result;
}

/// Packs each row into words of so many bits, from the low end on, as the formats' own writers do.
Matrix packed_rows(Matrix matrix, unsigned word_bits) {
  constexpr std::array awq_order{0, 2, 4, 6, 1, 3, 5, 7};
  const unsigned fields = word_bits / CODE_BITS;
  for (auto& row : matrix) {
    std::vector<unsigned> words((row.size() + fields - 1) / fields);
    row.resize(words.size() * fields);
    for (std::size_t i = 0; i < row.size(); ++i)
      words[i / fields] |= row[IS_AWQ ? i / 8 * 8 + awq_order.at(i % 8) : i] << i % fields * CODE_BITS;
    row = words;
  }
  return matrix;
}

std::vector<std::uint8_t> bytes_of(const Matrix& matrix) {
  std::vector<std::uint8_t> bytes;
  for (const auto& row : matrix) {
    for (const unsigned word : row) {
      for (int shift = 0; shift < (IS_NBITS ? 8 : 32); shift += 8) bytes.push_back(word >> shift & 255);
    }
  }
  return bytes;
}

/// `codes` are [K, N].
std::vector<std::uint8_t> stored_codes(const Matrix& codes) {
  if (IS_AWQ) return bytes_of(packed_rows(codes, 32));
  if (!IS_NBITS) return bytes_of(flipped(packed_rows(flipped(codes), 32)));
  Matrix blobs;
  for (auto column : flipped(codes)) {
    column.resize((K + GROUP_SIZE - 1) / GROUP_SIZE * GROUP_SIZE);
    for (auto first = column.begin(); first != column.end(); first += GROUP_SIZE)
      blobs.emplace_back(first, first + GROUP_SIZE);
  }
  return bytes_of(packed_rows(blobs, 8));
}

/// `zeros` are [groups, N].
std::vector<std::uint8_t> stored_zeros(Matrix zeros) {
  for (auto& row : zeros) {
    for (unsigned& zero : row) zero = ZEROS_ARE_ONE_LESS ? (zero - 1) % (1U << CODE_BITS) : zero;
  }
  return bytes_of(IS_NBITS ? packed_rows(flipped(zeros), 8) : packed_rows(zeros, 32));
}

void check_random_weights(std::mt19937& random) {
  constexpr int m = 18;
  const auto draw = [&](std::size_t rows, std::size_t columns, unsigned limit) {
    Matrix matrix(rows, std::vector<unsigned>(columns));
    for (auto& row : matrix) std::ranges::generate(row, [&] { return random() % limit; });
    return matrix;
  };
  N = 1 + static_cast<int>(random() % 20);
  K = 1 + static_cast<int>(random() % 70);
  GROUP_SIZE = 1 + static_cast<int>(random() % 40);
  HAS_G_IDX = random() % 2 == 0;
  const unsigned groups = (K + GROUP_SIZE - 1) / GROUP_SIZE;
  const Matrix codes = draw(K, N, 1 << CODE_BITS), zeros = draw(groups, N, 1 << CODE_BITS);
  const std::vector<unsigned> shuffled = draw(1, K, groups).front();
  const std::vector<int> g_idx(shuffled.begin(), shuffled.end());
  const auto a = random_values<__half>(m * K, 1), scales = random_values<__half>(groups * N, 2);
  const auto floating_zeros = random_values<__half>(groups * N, 3), bias = random_values<__half>(N, 4);

  std::vector<double> expected(m * N);
  for (int column = 0; column < N; ++column) {
    for (int k = 0; k < K; ++k) {
      const auto group = HAS_G_IDX ? g_idx[k] : k / GROUP_SIZE;
      const auto place = IS_NBITS ? 1LL * column * groups + group : group * N + column;
      const double zero = HAS_FLOATING_ZEROS ? value_of(floating_zeros[place])
                          : HAS_PACKED_ZEROS ? zeros[group][column]
                                             : 1 << (CODE_BITS - 1);
      const double weight = (codes[k][column] - zero) * value_of(scales[place]);
      for (int row = 0; row < m; ++row) expected[row * N + column] += value_of(a[row * K + k]) * weight;
    }
    for (int row = 0; row < m; ++row) expected[row * N + column] += value_of(bias[column]);
  }

  const auto b = stored_codes(codes), packed_zeros = stored_zeros(zeros);
  const void* given_zeros = packed_zeros.data();
  if (HAS_FLOATING_ZEROS) given_zeros = floating_zeros.data();
  std::vector<float> c(expected.size(), NAN);
  launch([&] {
    quantised_reference<__half, __half, Activation::none>(m, a.data(), b.data(), scales.data(), given_zeros,
                                                          g_idx.data(), bias.data(), c.data());
  });
  expect_rounded(c, expected);
}

TEST(QuantisedReference, ReadsWhatEachFormatsWriterStores) {
  std::mt19937 random(1);
  for (const std::string_view layout : {"nbits", "gptq", "gptq_v2", "awq"}) {
    for (const std::string_view zero_points : {"packed", "floating", "none"}) {
      if (zero_points == "floating" && layout != "nbits") continue;
      set_layout(layout, zero_points);
      for (int i = 0; i < 20; ++i) {
        SCOPED_TRACE(testing::Message() << layout << ' ' << zero_points << ' ' << i);
        CODE_BITS = IS_AWQ || i % 2 == 0 ? 4 : 8;
        check_random_weights(random);
      }
    }
  }
}

TEST(QuantisedReference, KnownWordsGiveKnownWeights) {
  N = K = GROUP_SIZE = 8;
  CODE_BITS = 4;
  HAS_G_IDX = false;
  const std::vector<float> scales(8, 0.5F);
  const auto weight = [&](std::string_view layout, unsigned codes, unsigned zeros, int k, int column) {
    set_layout(layout, "packed");
    return weight_at(std::vector(8, codes).data(), scales.data(), std::vector(2, zeros).data(), nullptr, k,
                     column);
  };
  // A symmetric GPTQ checkpoint holds 7 for its zero points of 8, and 15 stands for 0.
  EXPECT_EQ(weight("gptq", 0x76543210, 0x77777777, 3, 0), -2.5);
  EXPECT_EQ(weight("gptq", 0x76543210, 0x777777F7, 3, 1), 1.5);
  EXPECT_EQ(weight("gptq_v2", 0x76543210, 0x77777777, 3, 0), -2);
  EXPECT_EQ(weight("awq", 0x75316420, 0x00010000, 0, 1), 0);
  EXPECT_EQ(weight("awq", 0x75316420, 0x00010000, 0, 6), 3);
  EXPECT_EQ(weight("nbits", 0x76543210, 0x00000201, 5, 1), 1.5);
}

}  // namespace tilesmith::host_kernel::quantised
