#pragma once

#include <fmt/format.h>

#include <sstream>

#include "core/base/safetensors_writer.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {

/// A config whose kernels tests/host_gpu can run. An item x is a 4 x 4 matrix, y is 2 * x * w, and z is 2 *
/// y. The vector w is in "net.safetensors".
inline std::string product_network(const std::string& name, const std::string& batches,
                                   const std::string& x = "x") {
  return fmt::format(R"toml(
[[kernel]]
name = "product"
source = '{data}/planted.cu'
entry = "matvec_plain"
problem = {{ n = {batches} }}
dynamic = "n"
any_size = true
grid = ["ceil_div(n, 8)"]
block = [32]
args = [
  {{ name = "rows", type = "i32", value = "4 * n" }},
  {{ name = "columns", type = "i32", value = 4 }},
  {{ name = "a", type = "f32", shape = ["n", 4, 4] }},
  {{ name = "w", type = "f32", shape = [4], weights = true }},
  {{ name = "y", type = "f32", shape = ["n", 4], role = "out" }},
]
reference = {{}}

[[kernel]]
name = "twice"
source = '{data}/planted_pairs.cu'
entry = "twice"
problem = {{ n = {batches} }}
dynamic = "n"
any_size = true
grid = ["ceil_div(n, 8)"]
block = [32]
args = [
  {{ name = "count", type = "i32", value = "4 * n" }},
  {{ name = "x", type = "f32", shape = ["n", 4] }},
  {{ name = "y", type = "f32", shape = ["n", 4], role = "out" }},
]
reference = {{}}

[[network]]
name = '{name}'
batch = {batches}
weights = "net.safetensors"
inputs = ["{x}"]
outputs = ["y", "z"]
shapes = {{ "{x}" = [4, 4] }}
steps = [
  {{ layer = "product", inputs = {{ a = "{x}" }}, output = "t", weights = "first" }},
  {{ layer = "twice", inputs = {{ x = "t" }}, output = "y" }},
  {{ layer = "twice", inputs = {{ x = "y" }}, output = "z" }},
]
)toml",
                     fmt::arg("data", source_path("tests/data")), fmt::arg("name", name),
                     fmt::arg("batches", batches), fmt::arg("x", x));
}

/// Its file, in which w counts from 1.
inline std::string product_network_weights(int count = 4) {
  NamedTensor w{"first.w", DataType::f32, {count}};
  for (int i = 1; i <= count; ++i) {
    const auto value = static_cast<float>(i);
    w.bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  std::ostringstream file;
  write_safetensors(file, {w});
  return file.str();
}

}  // namespace tilesmith::test
