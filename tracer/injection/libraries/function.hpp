#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "tracer/hooks/hook.hpp"

namespace tilesmith::trace {

/// A fact about a call. Its texts last for ever, so noting it costs the program next to nothing.
struct CallFact {
  const char* key = nullptr;
  const char* word = nullptr;  ///< Without one, the value is the number.
  std::int64_t number = 0;
  bool is_item = false;  ///< Of a list.

  bool operator==(const CallFact&) const = default;
};

/// The sizes and types of a call, under the keys that docs/tracing.md gives.
struct CallFacts {
  boost::container::small_vector<CallFact, 32> all;

  bool operator==(const CallFacts&) const = default;

  void word(const char* key, const char* word) { all.push_back({key, word}); }
  void number(const char* key, std::int64_t number) { all.push_back({key, nullptr, number}); }
  void step(const char* word) { all.push_back({"epilogue", word, 0, true}); }

  template <class Numbers>
  void list(const char* key, const Numbers& numbers) {
    for (const auto number : numbers) all.push_back({key, nullptr, static_cast<std::int64_t>(number), true});
  }

  /// Only those that are not the usual 1 and 0. Other values are not kept, as they may change with each call.
  void scales(double alpha, double beta) {
    if (alpha != 1) word("alpha", "other");
    if (beta != 0) word("beta", beta == 1 ? "one" : "other");
  }
};

/// A program repeats a few calls, so there is one copy of equal facts. It lasts for ever.
const CallFacts* lasting(const CallFacts& facts);

/// What the tracer does about the calls of one function.
struct LibraryFunction {
  const char* name = nullptr;
  bool is_work = true;  ///< Otherwise it only sets or reads a descriptor, and gets no range.
  /// One runs before each call, and the other after each that succeeded. Both may be empty.
  void (*prepare)(const CallArguments&) = nullptr;
  std::function<void(const CallArguments&, CallFacts&)> describe;
  /// In place of `describe`, for facts that are `lasting` already. It may give null.
  const CallFacts* (*look_up)(const CallArguments&) = nullptr;
};

/// Another function of the library that has `hook`, or of one that it needs. Throws if there is none.
void* sibling_of(const Hook& hook, const char* name);

#define TILESMITH_SIBLING(hook, name) reinterpret_cast<decltype(&(name))>(sibling_of(hook, #name))

/// False if the environment forbids the libraries to use TF32.
bool may_use_tf32();

LibraryFunction cublas_function(const Hook& hook);
LibraryFunction cublaslt_function(const Hook& hook);
LibraryFunction cudnn_function(const Hook& hook);
LibraryFunction cudnn_backend_function(const Hook& hook);

}  // namespace tilesmith::trace
