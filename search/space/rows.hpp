#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

namespace tilesmith {

/// Combinations of one width, in one block of memory.
class Rows {
 public:
  using Row = std::span<const std::uint32_t>;

  Rows() = default;
  explicit Rows(std::size_t width) : width_(width) {}

  std::size_t size() const { return size_; }
  Row operator[](std::size_t place) const { return Row(cells_).subspan(place * width_, width_); }

  void reserve(std::size_t rows) { cells_.reserve(rows * width_); }
  void add(Row row) {
    cells_.insert(cells_.end(), row.begin(), row.end());
    ++size_;
  }

  /// In ascending order, without repeats.
  Rows sorted() const {
    std::vector<std::uint32_t> places(size_);
    std::iota(places.begin(), places.end(), 0);
    std::stable_sort(places.begin(), places.end(),
                     [this](std::uint32_t a, std::uint32_t b) { return is_before((*this)[a], (*this)[b]); });
    Rows rows(width_);
    rows.reserve(size_);
    for (const std::uint32_t place : places) {
      if (rows.size_ == 0 || is_before(rows[rows.size_ - 1], (*this)[place])) rows.add((*this)[place]);
    }
    return rows;
  }

  /// Needs them sorted.
  bool contains(Row row) const {
    std::size_t low = 0, high = size_;
    while (low < high) {
      const std::size_t middle = (low + high) / 2;
      if (is_before((*this)[middle], row)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low < size_ && !is_before(row, (*this)[low]);
  }

 private:
  static bool is_before(Row a, Row b) {
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end());
  }

  std::size_t width_ = 0, size_ = 0;
  std::vector<std::uint32_t> cells_;
};

}  // namespace tilesmith
