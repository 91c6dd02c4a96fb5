#pragma once

#include <map>
#include <mutex>

#include "bundle.hpp"
#include "owned.hpp"
#include "rare_driver.hpp"

namespace tilesmith_export {

/// The GPU reads a buffer in place only at an address that is a multiple of this.
constexpr std::int64_t kTextureAlignment = 512;

/// The texture objects of one module's launches. Each is made when a buffer is first seen, and is kept at
/// least as long as a launch or a graph may read it. Failures throw a DriverFailure.
class Textures {
  using Sides = std::array<std::size_t, 3>;

  struct Entry {
    Owned<Address> aligned_copy;
    Owned<CUarray_st*> array;
    Owned<std::uint64_t> object;
    Owned<CUevent_st*> last_read;
    std::size_t copied_bytes = 0;
    bool is_in_graph = false;
  };

 public:
  /// Covers one launch: `bind` each of its textures, launch it, and then `finish`.
  class Use {
   public:
    Use(Textures& textures, Stream stream);

    /// If the GPU cannot read the buffer in place, this enqueues a copy of it.
    std::uint64_t bind(const Plan::Texture& texture, const Sides& sides, Address buffer);
    void finish() const;

   private:
    /// Without it, a capture on any thread forbids allocating.
    struct RelaxedCapture {
      RelaxedCapture() { rare_driver().swap_capture_mode(&mode); }
      RelaxedCapture(const RelaxedCapture&) = delete;
      RelaxedCapture& operator=(const RelaxedCapture&) = delete;
      ~RelaxedCapture() { rare_driver().swap_capture_mode(&mode); }

      int mode = kCaptureRelaxed;
    };

    Textures& textures_;
    Stream stream_;
    std::lock_guard<std::mutex> lock_;
    RelaxedCapture relaxed_;
    int capture_ = 0;
    std::vector<const Entry*> bound_;
  };

 private:
  static Entry make(const Plan::Texture& texture, const Sides& sides, Address buffer);
  void drop_idle();

  std::mutex mutex_;
  std::map<std::tuple<const Plan::Texture*, Sides, Address, Stream>, Entry> entries_;
  std::size_t loose_entries_ = 0, loose_bytes_ = 0;  ///< Of those that no graph holds.
};

}  // namespace tilesmith_export
