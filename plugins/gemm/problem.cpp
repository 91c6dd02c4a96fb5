#include "plugins/gemm/problem.hpp"

#include "plugins/common/layer.hpp"

namespace tilesmith::plugin::gemm {

Problem parse_problem(const Json& json) {
  const KeyReader keys(json);
  const std::size_t layout = keys.choice("layout", {"nn", "nt", "tn", "tt"});
  const Matmul p = {
      .dtype = read_dtype(keys),
      .out_dtype = read_out_dtype(keys),
      .m = keys.integer("m", 1, max_elements),
      .n = keys.integer("n"),
      .k = keys.integer("k"),
      .batch_count = keys.integer("batch_count"),
      .transpose_a = layout / 2 == 1,
      .transpose_b = layout % 2 == 1,
      .bias = keys.boolean("bias"),
      .activation = read_activation(keys),
      .epilogue = read_epilogue(json, read_out_dtype(keys)),
  };
  check_buffer_size("A", {{"batch_count", p.batch_count}, {"m", p.m}, {"k", p.k}});
  check_buffer_size("B", {{"batch_count", p.batch_count}, {"n", p.n}, {"k", p.k}});
  check_buffer_size("C", {{"batch_count", p.batch_count}, {"m", p.m}, {"n", p.n}});
  return {p, keys.boolean("overlap"), keys.boolean("weights"), read_on_tensor_cores(keys, p.k)};
}

}  // namespace tilesmith::plugin::gemm
