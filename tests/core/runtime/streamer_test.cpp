#include "core/runtime/streamer.hpp"

#include <numeric>
#include <random>

#include "tests/support/seeded_property.hpp"
#include "tests/support/simulated_gpu.hpp"

namespace tilesmith::test {
namespace {

using tilesmith_export::Address;
using tilesmith_export::Streamer;

/// Random items, each of which gives a hash of its bytes.
class HashedItems {
 public:
  HashedItems(std::int64_t count, std::size_t bytes, bool shuffled) : bytes_(bytes), x_(count * bytes, 0) {
    std::mt19937 random(count);
    for (char& byte : x_) byte = static_cast<char>(random());
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t source = shuffled ? static_cast<std::int64_t>(random() % count) : i;
      if (shuffled) order_.push_back(source);
      expected_.push_back(hash(&x_[source * bytes], bytes));
    }
  }

  tilesmith_export::Cargo cargo() const {
    // NOLINTBEGIN(performance-no-int-to-ptr)
    return {bytes_, sizeof(std::size_t), reinterpret_cast<CUfunc_st*>(1),
            [bytes = bytes_](std::int64_t items, Address x, Address y, int, CUstream_st* stream) {
              simulated_gpu::enqueue(stream, [=] {
                for (std::int64_t i = 0; i < items; ++i)
                  reinterpret_cast<std::size_t*>(y)[i] = hash(reinterpret_cast<char*>(x) + i * bytes, bytes);
              });
            }};
    // NOLINTEND(performance-no-int-to-ptr)
  }

  bool come_out_right(Streamer& streamer) const {
    std::vector<std::size_t> y(expected_.size());
    streamer.run(std::ssize(y), x_.data(), y.data(), order_.empty() ? nullptr : order_.data());
    return y == expected_;
  }

 private:
  static std::size_t hash(const char* item, std::size_t bytes) {
    return std::hash<std::string_view>()({item, bytes});
  }

  std::size_t bytes_;
  std::string x_;
  std::vector<std::int64_t> order_;
  std::vector<std::size_t> expected_;
};

TEST(Streamers, EveryScheduleGivesEveryItemItsResult) {
  check_seeded_property(200, [] {
    const auto between = [](int least, int most) {
      return *rc::gen::resize(100, rc::gen::inRange(least, most + 1));
    };
    const tilesmith_export::Schedule schedule{between(1, 20), between(1, 3), between(0, 1) == 1,
                                              *rc::gen::element(0, 0, 1, 3)};
    const std::size_t bytes = *rc::gen::element(1, 7, 64, 9001);  // The last spans the copier's pieces.
    Streamer streamer(simulated_gpu::open(between(0, 1000)), schedule, HashedItems(0, bytes, false).cargo());
    for (int call = 0; call < 3; ++call) {
      RC_ASSERT(HashedItems(between(0, 70), bytes, between(0, 1) == 1).come_out_right(streamer));
      RC_ASSERT(simulated_gpu::counts().waiting_work == 0);
    }
  });
}

TEST(Streamers, GraphsTakeWholeChunksAndTheGpuShufflesOnlyWithoutThreads) {
  const HashedItems items(25, 8, true);
  for (const int threads : {0, 2}) {
    Streamer streamer(simulated_gpu::open(1), {10, 2, true, threads}, items.cargo());
    EXPECT_TRUE(items.come_out_right(streamer));
    EXPECT_EQ(simulated_gpu::counts().graph_launches, 2);
    EXPECT_EQ(simulated_gpu::counts().gathers, threads == 0 ? 3 : 0);
  }
}

TEST(Streamers, AFailureOfAnyCallLeavesNoWorkAndNoLeak) {
  const HashedItems items(25, 8, true);
  for (const int threads : {0, 2}) {
    for (int failing = 1, calls = 1; failing <= calls; ++failing) {
      std::optional<Streamer> streamer;
      try {
        streamer.emplace(simulated_gpu::open(failing, failing),
                         tilesmith_export::Schedule{4, 3, true, threads}, items.cargo());
        EXPECT_TRUE(items.come_out_right(*streamer));
        EXPECT_GT(failing, simulated_gpu::counts().calls) << "a failure went unnoticed";
      } catch (const tilesmith_export::DriverFailure&) {
        ++calls;
        EXPECT_EQ(simulated_gpu::counts().waiting_work, 0) << failing;
        EXPECT_TRUE(!streamer || items.come_out_right(*streamer)) << failing;
      }
      streamer.reset();
      EXPECT_EQ(simulated_gpu::counts().objects, 0) << failing;
    }
  }
}

}  // namespace
}  // namespace tilesmith::test
