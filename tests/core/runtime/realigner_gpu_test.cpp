#include "core/runtime/realigner.hpp"

#include <random>

#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

using GpuRealigner = OnGpu;

TEST_F(GpuRealigner, CopiesExactlyItsBytesAtEveryAlignment) {
  using tilesmith_export::Address, tilesmith_export::bits_of, tilesmith_export::check,
      tilesmith_export::Owned;
  const tilesmith_export::Driver& cuda = *tilesmith_export::driver();
  const tilesmith_export::ContextScope scope(tilesmith_export::current_or_primary_context());
  tilesmith_export::Realigner realigner;
  realigner.load();

  constexpr std::size_t kRoom = 9000;
  std::mt19937 random(1);
  std::vector<unsigned char> source(kRoom), got(kRoom);
  for (unsigned char& byte : source) byte = 1 + random() % 255;
  Owned<Address> from, to;
  for (Owned<Address>* memory : {&from, &to}) check(cuda.allocate(memory->receiver(cuda.free), kRoom));
  check(cuda.copy(from.get(), bits_of(source.data()), kRoom, nullptr));

  for (int turn = 0; turn < 3000; ++turn) {
    const std::size_t first = random() % 64, place = random() % 64,
                      bytes = random() % (turn % 2 == 0 ? 100 : 8900);
    check(cuda.set_bytes(to.get(), 0, kRoom, nullptr));
    realigner.copy(to.get() + place, from.get() + first, bytes, nullptr);
    check(cuda.copy(bits_of(got.data()), to.get(), kRoom, nullptr));
    check(cuda.synchronize_stream(nullptr));
    std::vector<unsigned char> expected(kRoom);
    std::copy_n(&source[first], bytes, &expected[place]);
    ASSERT_TRUE(got == expected) << bytes << " bytes from " << first << " to " << place;
  }
}

}  // namespace
}  // namespace tilesmith::test
