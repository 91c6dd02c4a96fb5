#pragma once

#include <fmt/format.h>

#include <random>
#include <sstream>

#include "core/base/safetensors_writer.hpp"
#include "tests/support/sandbox.hpp"

// Networks on the kernels of tests/data/network_steps.cu.

namespace tilesmith::test::small_network {

/// A [[kernel]] with these inputs and the output y.
inline std::string kernel(const std::string& name, const std::string& keys,
                          const std::vector<std::string>& inputs, const std::string& sizes) {
  std::string args;
  for (const std::string& input : inputs) {
    args += fmt::format("{{ name = '{}', type = 'f32', {} }}, ", input,
                        input == "w" ? "shape = [8, 8], weights = true" : "shape = ['n', 8]");
  }
  return fmt::format(R"toml(
[[kernel]]
name = "{}"
source = "{}"
problem = {{ n = [{}] }}
dynamic = "n"
any_size = true
defines = []
grid = ["ceil_div(8 * n, 32)"]
block = [32]
args = [{{ name = "n", type = "i32", value = "n" }}, {}{{ name = "y", type = "f32", shape = ["n", 8], role = "out" }}]
{}
)toml",
                     name, source_path("tests/data/network_steps.cu"), sizes, args, keys);
}

inline std::string unfused_layers(const std::string& sizes) {
  return kernel("mix", "entry = 'mix<true>'\noverlap = true\nreference = { entry = 'mix<false>' }",
                {"x", "w"}, sizes) +
         kernel("join", "entry = 'join'\nreference = {}", {"a", "b"}, sizes);
}

inline std::string layers(const std::string& sizes) {
  return unfused_layers(sizes) +
         kernel("both", "entry = 'mix_and_join'\nreference = {}", {"x", "b", "w"}, sizes);
}

/// y = mix(mix(mix(x) + x)). An item has two rows.
inline constexpr const char* kNetwork = R"toml(
[[network]]
name = "net"
weights = "net.safetensors"
inputs = ["x"]
outputs = ["y"]
steps = [
  { layer = "mix", size = 2, inputs = { x = "x" }, output = "t", weights = "first" },
  { layer = "join", size = 2, inputs = { a = "t", b = "x" }, output = "u" },
  { layer = "mix", size = 2, inputs = { x = "u" }, output = "v", weights = { w = "second.w" } },
  { layer = "mix", size = 2, inputs = { x = "v" }, output = "y" },
]
)toml";

/// A whole config, where y = 2 * mix(x) and z = 2 * y. An item is one row, which callers see as 2 x 4.
inline std::string with_two_outputs(const std::string& name, const std::string& batches,
                                    const std::string& x = "x") {
  return unfused_layers(batches) + fmt::format(R"toml(
[[network]]
name = '{0}'
batch = [{1}]
weights = "net.safetensors"
inputs = ["{2}"]
outputs = ["y", "z"]
shapes = {{ "{2}" = [2, 4] }}
steps = [
  {{ layer = "mix", inputs = {{ x = "{2}" }}, output = "t", weights = "first" }},
  {{ layer = "join", inputs = {{ a = "t", b = "t" }}, output = "y" }},
  {{ layer = "join", inputs = {{ a = "y", b = "y" }}, output = "z" }},
]
)toml",
                                               name, batches, x);
}

/// A whole config, where s += x, and then `total` += the sum of the rows of s, and y = mix(s).
inline std::string with_state() {
  std::string config = unfused_layers("2");
  for (const auto& [name, is_faulty] : {std::pair{"gather", false}, std::pair{"halving_gather", true}}) {
    config += fmt::format(R"toml(
[[kernel]]
name = "{}"
source = "{}"
entry = "gather_rows<{}>"
grid = [1]
block = [8]
args = [{{ name = "x", type = "f32", shape = [2, 8] }}, {{ name = "s", type = "f32", shape = [8], role = "inout" }}]
reference = {{}}
)toml",
                          name, source_path("tests/data/network_steps.cu"), is_faulty);
  }
  return config + R"toml(
[[network]]
name = "net"
weights = "net.safetensors"
inputs = ["x"]
state = ["s", "total"]
outputs = ["y"]
steps = [
  { layer = "join", inputs = { a = "s", b = "x" }, output = "s" },
  { layer = "gather", inputs = { x = "s" }, output = "total" },
  { layer = "mix", inputs = { x = "s" }, output = "y", weights = "first" },
]
)toml";
}

/// A whole config for up to 20 tokens, where y = mix(the running sum of mix(x)), and z = 3 * c for each item.
inline std::string with_length(int reach = 99) {
  return unfused_layers("2, 8, 18") + fmt::format(R"toml(
[[kernel]]
name = "along"
source = "{}"
entry = "sum_along<{}>"
problem = {{ n = 2, tokens = [4, 9] }}
dynamic = ["n", "tokens"]
max_length = 20
any_size = true
defines = []
grid = ["ceil_div(8 * n * tokens, 32)"]
block = [32]
args = [
  {{ name = "n", type = "i32", value = "n" }},
  {{ name = "tokens", type = "i32", value = "tokens" }},
  {{ name = "x", type = "f32", shape = ["n", "tokens", 8] }},
  {{ name = "y", type = "f32", shape = ["n", "tokens", 8], role = "out" }},
]
reference = {{ entry = "sum_along<99>" }}

[[network]]
name = "net"
batch = 2
length = [4, 9]
max_length = 20
weights = "net.safetensors"
inputs = ["x", "c"]
outputs = ["y", "z"]
shapes = {{ x = ["length", 2, 4] }}
steps = [
  {{ layer = "join", inputs = {{ a = "c", b = "c" }}, output = "d" }},
  {{ layer = "mix", per_token = true, inputs = {{ x = "x" }}, output = "t", weights = "first" }},
  {{ layer = "along", inputs = {{ x = "t" }}, output = "u" }},
  {{ layer = "mix", per_token = true, inputs = {{ x = "u" }}, output = "y" }},
  {{ layer = "join", inputs = {{ a = "d", b = "c" }}, output = "z" }},
]
)toml",
                                                  source_path("tests/data/network_steps.cu"), reach);
}

inline std::string fused(const std::string& weights) {
  return fmt::format(
      "{{ layer = 'both', size = 2, inputs = {{ x = 'x', b = 'x' }}, output = 'u', weights = '{}', replaces "
      "= ['t', 'u'] }}",
      weights);
}

/// The first weight of the tensor at the place `faulty` is `fault`.
inline std::vector<NamedTensor> weights(std::size_t faulty = 0, float fault = 0.5) {
  std::mt19937 random;
  std::vector<NamedTensor> tensors;
  for (const char* name : {"first.w", "second.w", "y.w"}) {
    std::array<float, 64> values{};
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
    if (tensors.size() == faulty) values[0] = fault;
    tensors.push_back(
        {name, DataType::f32, {8, 8}, {reinterpret_cast<const char*>(values.data()), sizeof values}});
  }
  return tensors;
}

inline std::string file_of(const std::vector<NamedTensor>& tensors = weights()) {
  std::ostringstream out;
  write_safetensors(out, tensors);
  return out.str();
}

}  // namespace tilesmith::test::small_network
