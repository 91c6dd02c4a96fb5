#include "tracer/injection/libraries/cudnn_tensors.hpp"

namespace tilesmith::trace {
namespace {

bool is_laid_out(const CudnnTensor& tensor, bool has_channels_last) {
  const CudnnSizes dense = dense_strides(tensor.sizes, has_channels_last);
  if (tensor.strides.size() != dense.size()) return false;
  for (std::size_t i = 0; i < dense.size(); ++i) {
    if (tensor.sizes[i] != 1 && tensor.strides[i] != dense[i]) return false;
  }
  return true;
}

/// With one channel or one pixel, the two layouts are the same.
const char* layout_name(const CudnnTensor& tensor) {
  const bool first = is_laid_out(tensor, false), last = is_laid_out(tensor, true);
  return first && last ? "either" : first ? "nchw" : last ? "nhwc" : "strided";
}

void add_tensor(CallFacts& facts, const CudnnTensor& tensor, const char* sizes, const char* type,
                const char* layout) {
  facts.list(sizes, tensor.sizes);
  facts.word(type, cudnn_type_name(tensor.type));
  facts.word(layout, layout_name(tensor));
}

}  // namespace

const char* cudnn_type_name(cudnnDataType_t type) {
  static constexpr std::array<std::pair<cudnnDataType_t, const char*>, 9> kNames{
      {{CUDNN_DATA_FLOAT, "f32"},
       {CUDNN_DATA_HALF, "f16"},
       {CUDNN_DATA_BFLOAT16, "bf16"},
       {CUDNN_DATA_DOUBLE, "f64"},
       {CUDNN_DATA_FP8_E4M3, "e4m3"},
       {CUDNN_DATA_FP8_E5M2, "e5m2"},
       {CUDNN_DATA_INT8, "i8"},
       {CUDNN_DATA_UINT8, "u8"},
       {CUDNN_DATA_INT32, "i32"}}};
  for (const auto& [known, name] : kNames) {
    if (known == type) return name;
  }
  return "other";
}

CudnnSizes dense_strides(const CudnnSizes& sizes, bool has_channels_last) {
  CudnnSizes strides(sizes.size());
  std::int64_t stride = 1;
  const auto take = [&](std::size_t i) {
    strides[i] = stride;
    stride *= sizes[i];
  };
  const bool moves_channels = has_channels_last && sizes.size() > 2;
  if (moves_channels) take(1);
  for (std::size_t i = sizes.size(); i-- > 0;) {
    if (!moves_channels || i != 1) take(i);
  }
  return strides;
}

void add_input(CallFacts& facts, const CudnnTensor& tensor) {
  add_tensor(facts, tensor, "x", "x_type", "x_layout");
}

void add_convolution(CallFacts& facts, const CudnnConvolution& convolution) {
  facts.word("operation", convolution.operation);
  add_input(facts, convolution.x);
  add_tensor(facts, convolution.w, "w", "w_type", "w_layout");
  add_tensor(facts, convolution.y, "y", "y_type", "y_layout");
  facts.list("padding", convolution.padding);
  if (convolution.end_padding != convolution.padding) facts.list("end_padding", convolution.end_padding);
  facts.list("stride", convolution.stride);
  facts.list("dilation", convolution.dilation);
  facts.word("compute", convolution.compute);
  if (convolution.flips_filter) facts.word("filter", "flipped");
}

}  // namespace tilesmith::trace
