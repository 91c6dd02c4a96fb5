#include "core/compile/host_code.hpp"

#include <fmt/format.h>

#include "tests/support/seeded_property.hpp"
#include "tests/support/with_compiler.hpp"

namespace tilesmith::test {
namespace {

using HostCode = WithCompiler;

std::string device_side(const std::string& text) {
  Sources sources{.main = "k.cu", .files = {{"k.cu", text}}};
  hide_host_code(sources);
  return sources.files.at("k.cu");
}

std::ptrdiff_t line_count(const std::string& text) {
  return std::count(text.begin(), text.end(), '\n');
}

TEST_F(HostCode, AWholeProgramCompiles) {
  Program whole = program(read_file(source_path("tests/data/whole_program.cu")).value());
  whole.entries = {"sim::relax<float, 64>", "sim::relax<__half, 128>"};
  EXPECT_EQ(compile_here(whole).errors, "") << whole.sources->files.at("k.cu");
}

TEST_F(HostCode, ASourceWithoutAnyIsLeftAlone) {
  const std::string text =
      "float twice(float x) { return 2 * x; }\nfloat unused() { return 1; }\n"
      "#ifndef __CUDACC_RTC__\nint main() { k<<<1, 1>>>(); }\n#endif\n"
      "float logged(float x) {\n#ifdef LOG\n  std::cout << x;\n#endif\n  return x;\n}\n";
  EXPECT_EQ(device_side(text), text);
}

TEST_F(HostCode, AFunctionWithNoMarkStaysIfDeviceCodeCallsIt) {
  EXPECT_EQ(
      errors_beside_k("float one() { return 1; }\nfloat two() { return 2 * one(); }\n#define TWO two()\n"
                      "__global__ void j(float* x) { *x = TWO; }\nint main() { unknown(); }"),
      "");
}

TEST_F(HostCode, ACallToItFailsAndNeverGoesToAnotherOverload) {
  const std::string rest =
      "\n__device__ float f(double) { return 1; }\n__global__ void j(float* x) { *x = f(*x); }";
  EXPECT_THAT(errors_beside_k("\nfloat f(float) { return rand(); }" + rest),
              HasSubstr("k.cu(2): error: device code calls 'f', which is host code"));
  EXPECT_THAT(errors_beside_k("\n__host__ inline float f(float) { return 2; }" + rest),
              HasSubstr("k.cu(2): error"));
}

TEST_F(HostCode, WhatDeviceCodeNamesNeverChangesItsMeaning) {
  const std::map<std::string, std::string> cases{
      {"constexpr int n = 1;\nnamespace a {\nconstexpr int n = std::lcm(2, 3);\n__device__ int f() { return "
       "n; } }",
       "k.cu(3)"},
      {"struct S {\n  std::string name;\n  int n;\n};\n__device__ int f(S* s) { return s->n; }", "k.cu(2)"},
      {"template <class T> struct S {};\ntemplate <> struct S<int> { std::string name; };\n__device__ S<int> "
       "s;",
       "k.cu(2)"}};
  for (const auto& [text, place] : cases)
    EXPECT_THAT(errors_beside_k(text + "\nint main() {}"), ::testing::StartsWith(place + ": error")) << text;

  EXPECT_EQ(
      errors_beside_k("template <class T> constexpr int width = 1;\n"
                      "#define WIDTH(T, N) template <> constexpr int width<T> = N;\n"
                      "WIDTH(float, 4)\nvoid launch() { k<<<1, 1>>>(); }\nstatic_assert(width<float> == 4);"),
      "");
}

TEST_F(HostCode, AnEditInsideItDoesNotRetune) {
  EXPECT_EQ(program("__global__ void k() {}\nint main() { k<<<1, 1>>>(); }").key(),
            program("__global__ void k() {}\nint main() { k<<<20, 32>>>(); }").key());
}

struct Piece {
  std::string before, after;
  bool is_host = false;
};

TEST_F(HostCode, AnyMixKeepsExactlyItsDeviceCodeOnItsLines) {
  // Each has a place for a number that makes its name unique, written as @, and one for a distraction.
  const std::vector<Piece> pieces{
      {"__global__ void kernel@(float* x) {", "}"},
      {"template <class T, int N = (3 > 2)>\n__device__ auto helper@(T x) -> T {", "return x; }"},
      {"struct Point@ { float x{1}; __device__ Point@() : x(2) {", "} };"},
      {"constexpr int constant@() {", "return 1; }"},
      {"__device__ auto lambda@ = [](int) {", "};"},
      {"void launch@(float* x) {", "kernel<<<1, 1>>>(x); }", true},
      {"template <class T>\nstd::vector<std::vector<T>> make@() {", "return {}; }", true},
      {"class Log@ : public std::ostream { Log@() : a{1}, b(2) {", "} };", true},
      {"__host__ static inline int host@() noexcept {", "return 0; }", true},
      {"std::function<void()> hook@ = [] {", "};", true}};
  const std::vector<std::string> distractions{" ",
                                              "\n",
                                              "/* } std::cout \n <<< */",
                                              "// { \\\n ( \n",
                                              "\"} \\\" <<<\";",
                                              "'}'; '\\''; 1'000;",
                                              "R\"x(\n)\" } )x\";",
                                              "{ { } ( [ ] ); }",
                                              "u8\"{\";"};
  const std::vector<std::pair<std::string, std::string>> scopes{{"", "\n"},
                                                                {"", " "},
                                                                {"namespace a::b {", "}\n"},
                                                                {"extern \"C++\" {\n", "}"},
                                                                {"\n#if A\n", "\n#endif\n"},
                                                                {"\n#if 0\n{ don't\n#endif\n", "\n"}};
  check_seeded_property(300, [&] {
    std::string text = "int main() {}", expected;
    for (int i = *rc::gen::inRange(1, 12); i > 0; --i) {
      const Piece piece = *rc::gen::elementOf(pieces);
      const auto [open, close] = *rc::gen::elementOf(scopes);
      std::string code = piece.before + *rc::gen::elementOf(distractions) + piece.after;
      std::replace(code.begin(), code.end(), '@', static_cast<char>('A' + i));
      text += open + code + close;
      expected += open + (piece.is_host ? std::string(line_count(code), '\n') : code) + close;
    }
    RC_ASSERT(device_side(text) == expected);
  });
}

TEST_F(HostCode, AnyTextKeepsItsLinesAndDirectives) {
  const std::vector<std::string> fragments{
      "{",          "}",         "(",          ")",          "{ }",       "( )",   "<",
      ">",          ";",         ";",          ":",          "::",        "=",     ",",
      "\n",         "struct",    "template",   "operator",   "namespace", "using", "typedef",
      "try",        "catch",     "__host__",   "__device__", "a",         "b",     "M",
      "void a ( )", "std::cout", "<<<",        "\"",         "R\"(",      "/*",    "\\\n",
      "\n#if A\n",  "\n#else\n", "\n#endif\n", "\n#define M"};
  check_seeded_property(3000, [&] {
    const auto chosen = *rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(fragments));
    // Most texts have stray brackets, which end the scan early, so every other one does without them.
    const bool balanced = *rc::gen::arbitrary<bool>();
    std::string text = "int main() {}\n#pragma once\n";
    for (const std::string& fragment : chosen) {
      if (!balanced || fragment.size() > 1 || fragment.find_first_of("{}()") != 0) text += fragment + " ";
    }
    const std::string hidden = device_side(text);
    RC_ASSERT(line_count(hidden) == line_count(text));
    RC_ASSERT(hidden.find("\n#pragma once\n") != std::string::npos);
  });
}

}  // namespace
}  // namespace tilesmith::test
