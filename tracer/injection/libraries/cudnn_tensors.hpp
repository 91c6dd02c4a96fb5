#pragma once

#include <cudnn.h>

#include <boost/container/small_vector.hpp>

#include "tracer/injection/libraries/function.hpp"

// The words for what cuDNN's two interfaces share.

namespace tilesmith::trace {

using CudnnSizes = boost::container::small_vector<std::int64_t, CUDNN_DIM_MAX>;

struct CudnnTensor {
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  CudnnSizes sizes, strides;  ///< The batch and the channels come first, whatever the layout.
};

struct CudnnConvolution {
  const char* operation = nullptr;
  CudnnTensor x, w, y;
  CudnnSizes padding, end_padding, stride, dilation;
  const char* compute = nullptr;
  bool flips_filter = false;
};

inline constexpr const char* kConvolution = "convolution";
inline constexpr const char* kDataGradient = "convolution_data_gradient";
inline constexpr const char* kFilterGradient = "convolution_filter_gradient";

const char* cudnn_type_name(cudnnDataType_t type);

CudnnSizes dense_strides(const CudnnSizes& sizes, bool has_channels_last);

/// As `x`, with its type and layout.
void add_input(CallFacts& facts, const CudnnTensor& tensor);

void add_convolution(CallFacts& facts, const CudnnConvolution& convolution);

}  // namespace tilesmith::trace
