// The sizes and types of the calls of cuDNN's older interface, which has a function for each operation.
#include <algorithm>
#include <map>

#include "tracer/injection/libraries/cudnn_tensors.hpp"

// cuDNN 9 deprecates that interface, but programs use it.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace tilesmith::trace {
namespace {

using SmallSizes = std::array<int, CUDNN_DIM_MAX>;

CudnnSizes first_of(const SmallSizes& sizes, int count) {
  return {sizes.begin(), sizes.begin() + std::clamp(count, 0, CUDNN_DIM_MAX)};
}

class TensorReader {
 public:
  explicit TensorReader(const Hook& hook) : read_(TILESMITH_SIBLING(hook, cudnnGetTensorNdDescriptor)) {}

  CudnnTensor operator()(const CallArguments& arguments, std::size_t place) const {
    cudnnDataType_t type{};
    SmallSizes sizes{}, strides{};
    int rank = 0;
    read_(arguments.at<cudnnTensorDescriptor_t>(place), CUDNN_DIM_MAX, &type, &rank, sizes.data(),
          strides.data());
    return {type, first_of(sizes, rank), first_of(strides, rank)};
  }

 private:
  decltype(&cudnnGetTensorNdDescriptor) read_;
};

/// Of the arguments. `alpha` is always the second.
struct ConvolutionPlaces {
  const char* operation;
  std::size_t x, w, y, settings, beta;
  std::size_t activation = 0;  ///< With one, there is a bias too.
};

class ConvolutionReader {
 public:
  ConvolutionReader(const Hook& hook, const ConvolutionPlaces& places)
      : places_(places),
        tensor_(hook),
        filter_(TILESMITH_SIBLING(hook, cudnnGetFilterNdDescriptor)),
        settings_(TILESMITH_SIBLING(hook, cudnnGetConvolutionNdDescriptor)),
        math_(TILESMITH_SIBLING(hook, cudnnGetConvolutionMathType)),
        activation_(TILESMITH_SIBLING(hook, cudnnGetActivationDescriptor)) {}

  void operator()(const CallArguments& arguments, CallFacts& facts) const {
    CudnnConvolution convolution{places_.operation, tensor_(arguments, places_.x), filter(arguments),
                                 tensor_(arguments, places_.y)};
    read_settings(arguments.at<cudnnConvolutionDescriptor_t>(places_.settings), convolution);
    add_convolution(facts, convolution);
    const auto scale = [&](std::size_t place) {
      return convolution.y.type == CUDNN_DATA_DOUBLE ? *arguments.at<const double*>(place)
                                                     : *arguments.at<const float*>(place);
    };
    facts.scales(scale(1), scale(places_.beta));
    if (places_.activation == 0) return;
    cudnnActivationMode_t mode{};
    cudnnNanPropagation_t nans{};
    double coefficient = 0;
    activation_(arguments.at<cudnnActivationDescriptor_t>(places_.activation), &mode, &nans, &coefficient);
    facts.step("bias");
    if (mode != CUDNN_ACTIVATION_IDENTITY) facts.step(mode == CUDNN_ACTIVATION_RELU ? "relu" : "other");
  }

 private:
  CudnnTensor filter(const CallArguments& arguments) const {
    CudnnTensor tensor;
    cudnnTensorFormat_t format{};
    SmallSizes sizes{};
    int rank = 0;
    filter_(arguments.at<cudnnFilterDescriptor_t>(places_.w), CUDNN_DIM_MAX, &tensor.type, &format, &rank,
            sizes.data());
    tensor.sizes = first_of(sizes, rank);
    if (format != CUDNN_TENSOR_NCHW_VECT_C)
      tensor.strides = dense_strides(tensor.sizes, format == CUDNN_TENSOR_NHWC);
    return tensor;
  }

  void read_settings(cudnnConvolutionDescriptor_t settings, CudnnConvolution& convolution) const {
    SmallSizes padding{}, stride{}, dilation{};
    int rank = 0;
    cudnnConvolutionMode_t mode{};
    cudnnDataType_t compute{};
    cudnnMathType_t math{};
    settings_(settings, CUDNN_DIM_MAX - 2, &rank, padding.data(), stride.data(), dilation.data(), &mode,
              &compute);
    math_(settings, &math);
    convolution.padding = convolution.end_padding = first_of(padding, rank);
    convolution.stride = first_of(stride, rank);
    convolution.dilation = first_of(dilation, rank);
    convolution.flips_filter = mode == CUDNN_CONVOLUTION;
    const bool allows_tf32 =
        convolution.x.type == CUDNN_DATA_FLOAT && math != CUDNN_FMA_MATH && may_use_tf32();
    convolution.compute = allows_tf32 ? "tf32" : cudnn_type_name(compute);
  }

  ConvolutionPlaces places_;
  TensorReader tensor_;
  decltype(&cudnnGetFilterNdDescriptor) filter_;
  decltype(&cudnnGetConvolutionNdDescriptor) settings_;
  decltype(&cudnnGetConvolutionMathType) math_;
  decltype(&cudnnGetActivationDescriptor) activation_;
};

}  // namespace

LibraryFunction cudnn_function(const Hook& hook) {
  const std::map<std::string_view, ConvolutionPlaces> convolutions{
      {"cudnnConvolutionForward", {kConvolution, 2, 4, 11, 6, 10}},
      {"cudnnConvolutionBiasActivationForward", {kConvolution, 2, 4, 16, 6, 10, 15}},
      {"cudnnConvolutionBackwardData", {kDataGradient, 11, 2, 4, 6, 10}},
      {"cudnnConvolutionBackwardFilter", {kFilterGradient, 2, 11, 4, 6, 10}}};
  if (convolutions.contains(hook.name))
    return {.describe = ConvolutionReader(hook, convolutions.at(hook.name))};

  const std::map<std::string_view, std::size_t> first_tensors{{"cudnnActivationBackward", 3},
                                                              {"cudnnActivationForward", 3},
                                                              {"cudnnAddTensor", 5},
                                                              {"cudnnBatchNormalizationBackward", 6},
                                                              {"cudnnBatchNormalizationBackwardEx", 7},
                                                              {"cudnnBatchNormalizationForwardInference", 4},
                                                              {"cudnnBatchNormalizationForwardTraining", 4},
                                                              {"cudnnBatchNormalizationForwardTrainingEx", 5},
                                                              {"cudnnConvolutionBackwardBias", 2},
                                                              {"cudnnDropoutBackward", 2},
                                                              {"cudnnDropoutForward", 2},
                                                              {"cudnnLRNCrossChannelBackward", 4},
                                                              {"cudnnLRNCrossChannelForward", 4},
                                                              {"cudnnNormalizationBackward", 8},
                                                              {"cudnnNormalizationForwardInference", 6},
                                                              {"cudnnNormalizationForwardTraining", 6},
                                                              {"cudnnOpTensor", 3},
                                                              {"cudnnPoolingBackward", 7},
                                                              {"cudnnPoolingForward", 3},
                                                              {"cudnnReduceTensor", 7},
                                                              {"cudnnScaleTensor", 1},
                                                              {"cudnnSoftmaxBackward", 4},
                                                              {"cudnnSoftmaxForward", 4},
                                                              {"cudnnTransformTensor", 2},
                                                              {"cudnnTransformTensorEx", 3}};
  if (!first_tensors.contains(hook.name)) return {};
  return {.describe = [read = TensorReader(hook), place = first_tensors.at(hook.name)](
                          const CallArguments& arguments, CallFacts& facts) {
    add_input(facts, read(arguments, place));
  }};
}

}  // namespace tilesmith::trace

#pragma GCC diagnostic pop
