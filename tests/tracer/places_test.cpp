// Which line of a program a call path is put down to.
#include <dlfcn.h>

#include "tests/support/sandbox.hpp"
#include "tracer/reports/value_summary.hpp"
#include "tracer/symbols.hpp"

namespace tilesmith::test {
namespace {

class Places : public Sandbox {
 protected:
  /// Builds a library, and names the place in it that its function `address` returns.
  trace::CallPath named_address(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {"c++", "-shared", "-fPIC", "-o", path("app.so")});
    const Outcome built = finish(start_program(arguments));
    void* library = ::dlopen(path("app.so").c_str(), RTLD_NOW);
    if (library == nullptr) throw std::runtime_error(built.err);
    void* address = reinterpret_cast<void* (*)()>(::dlsym(library, "address"))();
    Dl_info info{};
    ::dladdr(address, &info);
    const auto offset =
        reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(info.dli_fbase);
    ::dlclose(library);

    std::vector<trace::CallPath> paths{{{.module = path("app.so"), .offset = offset}}};
    trace::resolve_symbols(paths);
    return paths[0];
  }
};

TEST_F(Places, ATemplateInAFileThatNvccPreparedKeepsItsLine) {
  write("tmp_app.cudafe1.cpp", R"(#line 40 "my sources/app.cu"
extern "C" int other() { return 0; }
template <class T> void* here() { return reinterpret_cast<void*>(&here<T>); }
extern "C" void* address() { return here<int>(); })");
  const std::string namesake = write("b/tmp_app.cudafe1.cpp", "#line 1 \"b.cu\"\nint b() { return 0; }");
  const trace::CallPath frames = named_address({"-g", path("tmp_app.cudafe1.cpp"), namesake});
  EXPECT_THAT(frames.at(0).file, ::testing::EndsWith("my sources/app.cu"));
  EXPECT_THAT(values::places_in(frames, "k"), ElementsAre("app.cu:41"));
}

TEST_F(Places, EachInlinedCallIsAFrameAlsoInALambda) {
  const std::string source = write("app.cpp", R"(
[[gnu::noinline]] void* caller() { return static_cast<char*>(__builtin_return_address(0)) - 1; }
namespace app { [[gnu::always_inline]] inline void* inner(int) { return caller(); } }
[[gnu::always_inline]] inline void* outer() { return app::inner(1); }
extern "C" void* address() {
  return [] { return outer(); }();
})");
  for (const char* flag : {"-gdwarf-4", "-gdwarf-5"}) {
    const trace::CallPath frames = named_address({flag, source});
    EXPECT_THAT(values::places_in(frames, "k"), ElementsAre("app.cpp:3", "app.cpp:4", "app.cpp:6"));
    EXPECT_EQ(frames.at(0).function, "app::inner(int)");
    EXPECT_EQ(frames.at(0).file, source);
    EXPECT_THAT(frames.at(2).function, HasSubstr("operator()"));
  }
  EXPECT_THAT(named_address({source}).at(0).function, HasSubstr("operator()"));
}

TEST_F(Places, AColdPartHasItsFunctionsName) {
  const std::string source = write("app.cpp", R"(void part() asm("_Z4worki.cold");
void part() {}
extern "C" void* address() { return reinterpret_cast<void*>(part); })");
  EXPECT_EQ(named_address({source}).at(0).function, "work(int)");
}

TEST_F(Places, AFileThatIsGoneOrIsNoProgramLeavesItsFrameUnnamed) {
  std::vector<trace::CallPath> paths{
      {{.module = path("gone.so"), .offset = 16}, {.module = write("text.so", "text"), .offset = 32}}};
  trace::resolve_symbols(paths);
  EXPECT_EQ(paths[0].size(), 2);
  EXPECT_THAT(values::places_in(paths[0], "k"), ElementsAre("gone.so+0x10"));
}

TEST_F(Places, TheRuntimeIsNeverThePlace) {
  const trace::CallPath inlined{{"cudaMalloc", "", 0, "/app"},
                                {"make(int)", "/cuda/include/cuda_runtime.h", 879, "/app"},
                                {"make(int)", "/src/app.cu", 47, "/app"}};
  EXPECT_THAT(values::places_in(inlined, "allocation"), ElementsAre("app.cu:47"));
  const trace::CallPath unnamed{{"cudaLaunchKernel", "", 0, "/lib/libcudart.so.13", 1},
                                {"", "", 0, "/lib/libtorch_cuda.so", 0x20}};
  EXPECT_THAT(values::places_in(unnamed, "k"), ElementsAre("libtorch_cuda.so+0x20"));
}

}  // namespace
}  // namespace tilesmith::test
