#pragma once

#include <dlfcn.h>

#include <functional>

#include "tests/support/fake_driver.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {

enum ExportStatus {
  kOk,
  kInvalidArgument,
  kUnsupportedSize,
  kMisaligned,
  kUnsupportedDevice,
  kCudaError = 7,
  kBadWeights
};
enum ExportMatch { kNone, kExact, kNear, kDefault };

/// Builds an export with CMake, and calls it on the fake driver.
class Dispatch : public OnTestDevice {
 protected:
  using Address = std::uint64_t;

  void open_driver() {
    void* fake = dlopen((build_dir() / "tests/fake_driver/libcuda.so.1").c_str(), RTLD_NOW);
    ASSERT_NE(fake, nullptr) << dlerror();
    driver = reinterpret_cast<FakeDriver* (*)()>(dlsym(fake, "fake_driver"))();
    *driver = {};
  }

  void build_export(const std::string& config, const std::function<void()>& before_building = nullptr) {
    ASSERT_NO_FATAL_FAILURE(open_driver());
    const Outcome tuned = tune(config);
    ASSERT_EQ(tuned.code, 0) << tuned.err << tuned.out;
    const Outcome exported = tilesmith({"export", path("run"), "--out", path("lib")});
    ASSERT_EQ(exported.code, 0) << exported.err;
    if (before_building) before_building();
    run_cmake({"-S", path("lib"), "-B", path("build"), "-DCMAKE_BUILD_TYPE=Debug",
               "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"});
    run_cmake({"--build", path("build"), "--target", "lib_python"});
    library_ = dlopen(path("build/python/lib/libkernels.so").c_str(), RTLD_NOW);
    ASSERT_NE(library_, nullptr) << dlerror();
  }

  template <class Result = int, class... Arguments>
  Result call(const std::string& function, Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Arguments...)>(dlsym(library_, ("lib_" + function).c_str()))(
        arguments...);
  }

  FakeDriver* driver = nullptr;

 private:
  void* library_ = nullptr;
};

}  // namespace tilesmith::test
