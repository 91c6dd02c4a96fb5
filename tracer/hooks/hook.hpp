#pragma once

#include <array>
#include <atomic>
#include <cstdint>

// What passes between hooks.so, which diverts the calls to NVIDIA's libraries, and tracer.so, which records
// them.
//
// All those functions take integers, pointers and a few doubles, and return a status. On x86-64, one
// signature can therefore pass on any of their calls. It copies more words than most functions read, as far
// as the stack has them.

namespace tilesmith::trace {

using Word = std::uint64_t;

/// Passed by value, it lies where the seventh and later integer arguments do.
using StackWords = std::array<Word, 30>;

using AnyFunction = Word(Word, Word, Word, Word, Word, Word, double, double, double, double, StackWords);

struct CallArguments {
  std::array<Word, 6> first;
  StackWords rest;
  std::array<double, 4> reals;

  /// `place` does not count the doubles.
  template <class T = Word>
  T at(std::size_t place) const {
    return (T)(place < first.size() ? first[place] : rest[place - first.size()]);
  }

  Word pass_to(AnyFunction* function) const {
    return function(first[0], first[1], first[2], first[3], first[4], first[5], reals[0], reals[1], reals[2],
                    reals[3], rest);
  }
};

struct LibraryFunction;

/// One function of one loaded library.
struct Hook {
  AnyFunction* function;
  const char* name;
  /// Another function of its library, or of one that it needs, or null. Unlike dlsym, this takes no lock.
  void* (*sibling)(const Hook& hook, const char* name);
  std::atomic<const LibraryFunction*> known;  ///< For tracer.so to fill.
};

/// tracer.so exports one under this name. It must make the call, and return its result.
using CallHandler = Word(Hook& hook, const CallArguments& arguments);
inline constexpr const char* kCallHandlerName = "TilesmithLibraryCall";

/// tracer.so also exports a pointer under this name. hooks.so sets it while that file is mapped, and
/// tracer.so stores its handler there once it can run.
using HandlerSlot = std::atomic<CallHandler*>;
inline constexpr const char* kHandlerSlotName = "TilesmithHandlerSlot";

}  // namespace tilesmith::trace
