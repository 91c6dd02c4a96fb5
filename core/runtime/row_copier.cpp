#include "row_copier.hpp"

#include <algorithm>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace tilesmith_export {
namespace {

constexpr std::size_t kPieceBytes = std::size_t{64} << 10;

/// The GPU reads lines slowly while a core holds them.
void copy_past_the_caches(std::byte* to, const std::byte* from, std::size_t bytes) {
  std::size_t at = 0;
#ifdef __SSE2__
  constexpr std::size_t kLineBytes = 64;
  at = std::min(bytes, -reinterpret_cast<std::uintptr_t>(to) % kLineBytes);
  std::memcpy(to, from, at);
  for (const std::size_t end = bytes - (bytes - at) % kLineBytes; at < end; at += sizeof(__m128i))
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
#endif
  std::memcpy(to + at, from + at, bytes - at);
}

void finish_stores() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

}  // namespace

RowCopier::RowCopier(int threads) {
  try {
    for (int i = 1; i < threads; ++i) helpers_.emplace_back([this] { help(); });
  } catch (...) {
    end_helpers();
    throw;
  }
}

RowCopier::~RowCopier() {
  end_helpers();
}

void RowCopier::set_awake(bool awake) {
  enter(awake ? State::awake : State::asleep);
}

void RowCopier::enter(State state) {
  const std::lock_guard<std::mutex> lock(mutex_);
  state_ = state;
  state_changed_.notify_all();
}

void RowCopier::end_helpers() {
  enter(State::ending);
  for (std::thread& helper : helpers_) helper.join();
}

void RowCopier::help() {
  while (state_ != State::ending) {
    if (copy_a_piece()) continue;
    if (state_ == State::awake) {
      std::this_thread::yield();
    } else {
      std::unique_lock<std::mutex> lock(mutex_);
      state_changed_.wait(lock, [this] { return state_ != State::asleep; });
    }
  }
}

// Pieces go to whoever asks, so a thread that is slow to wake holds nobody up.
bool RowCopier::copy_a_piece() {
  std::uint64_t piece = taken_;
  do {
    if (piece >= offered_) return false;
  } while (!taken_.compare_exchange_weak(piece, piece + 1));

  std::size_t at = (piece - job_.first_piece) * kPieceBytes;
  for (const std::size_t end = std::min(at + kPieceBytes, job_.bytes); at < end;) {
    std::size_t source = at, bytes = end - at;
    if (job_.order != nullptr) {
      const std::size_t column = at % job_.row_bytes;
      source = job_.order[at / job_.row_bytes] * job_.row_bytes + column;
      bytes = std::min(bytes, job_.row_bytes - column);
    }
    if (job_.reader == Reader::gpu) {
      copy_past_the_caches(job_.to + at, job_.from + source, bytes);
    } else {
      std::memcpy(job_.to + at, job_.from + source, bytes);
    }
    at += bytes;
  }
  finish_stores();
  ++done_;
  return true;
}

void RowCopier::copy(std::byte* to, const std::byte* from, const std::int64_t* order, std::size_t rows,
                     std::size_t row_bytes, Reader reader) {
  job_ = {to, from, order, rows * row_bytes, row_bytes, reader, offered_};
  offered_ += (job_.bytes + kPieceBytes - 1) / kPieceBytes;
  while (done_ < offered_) {
    if (!copy_a_piece()) std::this_thread::yield();
  }
}

}  // namespace tilesmith_export
