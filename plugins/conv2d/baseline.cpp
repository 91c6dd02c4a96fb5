// The conv2d baseline: a cuDNN convolution, a pass for what it did not fuse, and cuDNN's pooling.
#include <algorithm>

#include "plugins/common/vendor/cudnn/convolution.hpp"
#include "plugins/common/vendor/cudnn/library.hpp"
#include "plugins/common/vendor/cudnn/pooling.hpp"
#include "plugins/common/vendor/runtime/driver.hpp"
#include "plugins/common/vendor/runtime/workspace.hpp"
#include "plugins/conv2d/problem.hpp"

namespace tilesmith::plugin::conv2d {
namespace {

namespace cudnn = vendor::cudnn;

/// A stride can leave padding at the far end unread. Symmetric padding then gives the same result, and
/// more engines take it.
std::int64_t preferred_pad_after(const Window& window, std::int64_t inputs) {
  Window symmetric = window;
  symmetric.pad_after = window.pad_before;
  const bool fits = inputs + 2 * window.pad_before >= window.span();
  return fits && symmetric.outputs(inputs) == window.outputs(inputs) ? window.pad_before : window.pad_after;
}

cudnn::Sliding as_sliding(const Window& y, const Window& x, const cudnn::Tensor& input) {
  return {.size = {y.size, x.size},
          .stride = {y.stride, x.stride},
          .dilation = {y.dilation, x.dilation},
          .pad_before = {y.pad_before, x.pad_before},
          .pad_after = {preferred_pad_after(y, input.h), preferred_pad_after(x, input.w)}};
}

cudnn::Convolution as_convolution(const Problem& p) {
  const cudnn::Tensor x{p.dtype, p.x_nhwc, p.batch, p.channels, p.height, p.width};
  return {.x = x,
          .w = {p.dtype, p.nhwc, p.filters, p.channels / p.groups, p.filter_y.size, p.filter_x.size},
          .y = {p.out_dtype, p.nhwc, p.batch, p.filters, p.conv_height(), p.conv_width()},
          .filter = as_sliding(p.filter_y, p.filter_x, x),
          .bias = p.bias,
          .activation = p.activation,
          .epilogue = p.epilogue};
}

cudnn::MaxPool as_max_pool(const Problem& p) {
  const cudnn::Tensor x = as_convolution(p).y;
  return {.x = x,
          .y = {p.out_dtype, p.nhwc, p.batch, p.filters, p.out_height(), p.out_width()},
          .window = as_sliding(p.pool_y, p.pool_x, x)};
}

std::vector<std::uint32_t> cudnn_options(const Json& keys) {
  const Problem problem = parse_problem(keys);
  std::vector<std::uint32_t> options{cudnn::count_options(as_convolution(problem))};
  if (problem.pooled()) options.push_back(cudnn::count_options(as_max_pool(problem)));
  return options;
}

std::vector<std::uint32_t> cudnn_unlikely(const Json& keys) {
  return cudnn::unlikely_options(as_convolution(parse_problem(keys)));
}

Baseline cudnn_create(const Json& keys, std::span<const std::uint32_t> choices) {
  const Problem p = parse_problem(keys);
  const cudnn::MaxPool pool = as_max_pool(p);
  const auto convolution = cudnn::make_stage(as_convolution(p), choices[0]);
  const auto pooling = p.pooled() ? cudnn::make_stage(pool, choices[1]) : Stage<cudnn::Operands>();
  vendor::Elementwise rest = convolution.unfinished;
  // A pass that never falls gives the same result after max pooling, where there is less data.
  const bool pool_first = p.pooled() && !rest.converts() && has_trait(rest.activation, Trait::never_falls);
  if (pool_first) {
    rest.count = pool.y.elements();
    rest.inner = p.nhwc ? 1 : pool.y.h * pool.y.w;
  }
  const vendor::ElementwisePass pass = rest.load();

  vendor::WorkspaceLayout layout;
  const auto unconverted = layout.reserve(rest.unconverted_bytes());
  const auto before_pool = layout.reserve(p.pooled() ? pool.x.bytes() : 0);
  const auto scratch = layout.reserve(std::max(convolution.workspace_bytes, pooling.workspace_bytes));
  vendor::require_free_memory(layout.bytes());

  const auto run = [=](void* const* buffers, void* workspace, void* stream) {
    void* bias = p.bias ? buffers[2] : nullptr;
    void* const* operands = buffers + (p.bias ? 3 : 2);
    void* y = operands[p.epilogue.operands.size()];
    void* unpooled = p.pooled() ? before_pool.in(workspace) : y;
    void* sums = rest.converts() ? unconverted.in(workspace) : unpooled;

    convolution.run({buffers[0], buffers[1], bias, sums, p.epilogue.is_residual ? operands[0] : nullptr},
                    scratch.in(workspace), stream);
    if (pass && !pool_first) pass(sums, bias, operands, unpooled, stream);
    if (p.pooled()) pooling.run({.x = unpooled, .y = y}, scratch.in(workspace), stream);
    if (pass && pool_first) pass(y, bias, operands, y, stream);
  };
  const std::string then_pass = pass ? ", then " + rest.label() : "";
  const std::string then_pool = p.pooled() ? ", then " + pooling.label : "";
  return {convolution.label + (pool_first ? then_pool + then_pass : then_pass + then_pool), layout.bytes(),
          run};
}

}  // namespace

Vendor cudnn_baseline() {
  return {"cuDNN", cudnn::version, cudnn_options, cudnn_create, cudnn_unlikely};
}

}  // namespace tilesmith::plugin::conv2d
