#pragma once

#include <utility>

#include "driver.hpp"

namespace tilesmith_export {

/// The one owner of an object of the driver.
template <class Raw>
class Owned {
 public:
  Owned() = default;
  Owned(Owned&& other) noexcept : raw_(std::exchange(other.raw_, Raw{})), release_(other.release_) {}
  Owned& operator=(Owned&& other) noexcept {
    std::swap(raw_, other.raw_);
    std::swap(release_, other.release_);
    return *this;
  }
  ~Owned() {
    if (raw_ != Raw{}) release_(raw_);
  }

  /// Releases what it holds, and then takes what `make` puts in its first argument.
  template <class Make, class... Arguments>
  void reset(Result (*release)(Raw), Make make, Arguments... arguments) {
    *this = Owned();
    Raw made{};
    check(make(&made, arguments...));
    raw_ = made;
    release_ = release;
  }

  Raw get() const { return raw_; }

 private:
  Raw raw_{};
  Result (*release_)(Raw) = nullptr;
};

}  // namespace tilesmith_export
