#include "tracer/injection/libraries/cudnn_graph.hpp"

#include <algorithm>
#include <limits>

namespace tilesmith::trace {
namespace {

using Attribute = GraphPart::Name;
using GraphOperations = std::vector<std::shared_ptr<const GraphPart>>;

const GraphPart& linked(const GraphPart& part, Attribute name) {
  static const GraphPart& none = *new GraphPart;
  const auto found = part.links.find(name);
  return found != part.links.end() ? *found->second : none;
}

double number_in(const GraphPart& part, Attribute name, double otherwise = 0) {
  const auto found = part.numbers.find(name);
  return found != part.numbers.end() && !found->second.empty() ? found->second.front() : otherwise;
}

template <class Enum>
Enum choice_in(const GraphPart& part, Attribute name) {
  return static_cast<Enum>(static_cast<int>(number_in(part, name)));
}

CudnnSizes sizes_in(const GraphPart& part, Attribute name) {
  const auto found = part.numbers.find(name);
  return found != part.numbers.end() ? CudnnSizes(found->second.begin(), found->second.end()) : CudnnSizes();
}

CudnnTensor tensor_of(const GraphPart& part) {
  return {choice_in<cudnnDataType_t>(part, CUDNN_ATTR_TENSOR_DATA_TYPE),
          sizes_in(part, CUDNN_ATTR_TENSOR_DIMENSIONS), sizes_in(part, CUDNN_ATTR_TENSOR_STRIDES)};
}

/// One tensor may have several descriptors.
bool is_same_tensor(const GraphPart& a, const GraphPart& b) {
  return number_in(a, CUDNN_ATTR_TENSOR_UNIQUE_ID, -1) == number_in(b, CUDNN_ATTR_TENSOR_UNIQUE_ID, -2);
}

const char* addition_name(const GraphPart& operation, const GraphPart& sum, const GraphPart& addend,
                          std::size_t channel_axis) {
  if (number_in(operation, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1) != 1 ||
      number_in(operation, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1) != 1)
    return "scaled_addition";
  const CudnnSizes whole = tensor_of(sum).sizes, added = tensor_of(addend).sizes;
  CudnnSizes channels(whole.size(), 1);
  if (channel_axis < whole.size()) channels[channel_axis] = whole[channel_axis];
  return added == channels ? "bias" : added == whole ? "residual" : "addition";
}

const char* activation_name(const GraphPart& function) {
  switch (choice_in<cudnnPointwiseMode_t>(function, CUDNN_ATTR_POINTWISE_MODE)) {
    case CUDNN_POINTWISE_RELU_FWD: {
      constexpr double kNoLimit = std::numeric_limits<float>::max();
      const double limit = number_in(function, CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, kNoLimit);
      if (number_in(function, CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP) != 0 ||
          number_in(function, CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE) != 0)
        return "other";
      return limit >= kNoLimit ? "relu" : limit == 6 ? "relu6" : "other";
    }
    case CUDNN_POINTWISE_TANH_FWD:
      return "tanh";
    case CUDNN_POINTWISE_SIGMOID_FWD:
      return "sigmoid";
    case CUDNN_POINTWISE_GELU_FWD:
      return "gelu";
    case CUDNN_POINTWISE_GELU_APPROX_TANH_FWD:
      return "gelu_tanh";
    case CUDNN_POINTWISE_SWISH_FWD:
      return number_in(function, CUDNN_ATTR_POINTWISE_SWISH_BETA, 1) == 1 ? "silu" : "other";
    default:
      return "other";
  }
}

struct Epilogue {
  std::vector<const char*> steps;
  const GraphPart* result;
};

/// The chain of pointwise operations from `result` on. Each operation outside it is one more step, "other".
Epilogue epilogue_after(const GraphPart& result, GraphOperations others, std::size_t channel_axis) {
  Epilogue epilogue{{}, &result};
  const auto reads = [&](const GraphPart& operation, Attribute input) {
    return is_same_tensor(linked(operation, input), *epilogue.result);
  };
  constexpr Attribute kX = CUDNN_ATTR_OPERATION_POINTWISE_XDESC, kB = CUDNN_ATTR_OPERATION_POINTWISE_BDESC;
  const auto is_next = [&](const auto& operation) { return reads(*operation, kX) || reads(*operation, kB); };
  for (auto next = others.end(); (next = std::ranges::find_if(others, is_next)) != others.end();) {
    const GraphPart& operation = **next;
    const GraphPart& function = linked(operation, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    const GraphPart& addend = linked(operation, reads(operation, kX) ? kB : kX);
    const bool adds =
        choice_in<cudnnPointwiseMode_t>(function, CUDNN_ATTR_POINTWISE_MODE) == CUDNN_POINTWISE_ADD;
    epilogue.steps.push_back(adds ? addition_name(operation, *epilogue.result, addend, channel_axis)
                                  : activation_name(function));
    epilogue.result = &linked(operation, CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
    others.erase(next);
  }
  epilogue.steps.insert(epilogue.steps.end(), others.size(), "other");
  return epilogue;
}

struct ConvolutionAttributes {
  cudnnBackendDescriptorType_t kind;
  const char* operation;
  Attribute x, w, y, settings, alpha, beta;
};

#define TILESMITH_ATTRIBUTES(DIRECTION, X, W, Y)                                                          \
  CUDNN_ATTR_OPERATION_CONVOLUTION_##DIRECTION##_##X, CUDNN_ATTR_OPERATION_CONVOLUTION_##DIRECTION##_##W, \
      CUDNN_ATTR_OPERATION_CONVOLUTION_##DIRECTION##_##Y,                                                 \
      CUDNN_ATTR_OPERATION_CONVOLUTION_##DIRECTION##_CONV_DESC,                                           \
      CUDNN_ATTR_OPERATION_CONVOLUTION_##DIRECTION##_ALPHA,                                               \
      CUDNN_ATTR_OPERATION_CONVOLUTION_##DIRECTION##_BETA
constexpr std::array kConvolutionAttributes{
    ConvolutionAttributes{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, kConvolution,
                          TILESMITH_ATTRIBUTES(FORWARD, X, W, Y)},
    ConvolutionAttributes{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, kDataGradient,
                          TILESMITH_ATTRIBUTES(BWD_DATA, DX, W, DY)},
    ConvolutionAttributes{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, kFilterGradient,
                          TILESMITH_ATTRIBUTES(BWD_FILTER, X, DW, DY)}};
#undef TILESMITH_ATTRIBUTES

CallFacts convolution_facts(const GraphPart& operation, const ConvolutionAttributes& names,
                            const GraphOperations& others) {
  const GraphPart& settings = linked(operation, names.settings);
  const Epilogue epilogue = epilogue_after(linked(operation, names.y), others, 1);
  CallFacts facts;
  add_convolution(
      facts,
      {.operation = names.operation,
       .x = tensor_of(linked(operation, names.x)),
       .w = tensor_of(linked(operation, names.w)),
       .y = tensor_of(*epilogue.result),
       .padding = sizes_in(settings, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
       .end_padding = sizes_in(settings, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS),
       .stride = sizes_in(settings, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
       .dilation = sizes_in(settings, CUDNN_ATTR_CONVOLUTION_DILATIONS),
       .compute = cudnn_type_name(choice_in<cudnnDataType_t>(settings, CUDNN_ATTR_CONVOLUTION_COMP_TYPE)),
       .flips_filter = choice_in<cudnnConvolutionMode_t>(settings, CUDNN_ATTR_CONVOLUTION_CONV_MODE) ==
                       CUDNN_CONVOLUTION});
  facts.scales(number_in(operation, names.alpha, 1), number_in(operation, names.beta));
  for (const char* step : epilogue.steps) facts.step(step);
  return facts;
}

/// In cuBLASLt's terms. Nothing unless each tensor is a batch of matrices.
CallFacts product_facts(const GraphPart& operation, const GraphOperations& others) {
  const Epilogue epilogue = epilogue_after(linked(operation, CUDNN_ATTR_OPERATION_MATMUL_CDESC), others, 2);
  const std::array matrices{tensor_of(linked(operation, CUDNN_ATTR_OPERATION_MATMUL_ADESC)),
                            tensor_of(linked(operation, CUDNN_ATTR_OPERATION_MATMUL_BDESC)),
                            tensor_of(*epilogue.result)};
  CallFacts facts;
  for (const CudnnTensor& matrix : matrices) {
    if (matrix.sizes.size() != 3 || matrix.strides.size() != 3) return facts;
  }
  const std::int64_t batch_count = matrices[2].sizes[0];
  facts.word("operation", "gemm");
  facts.number("m", matrices[2].sizes[1]);
  facts.number("n", matrices[2].sizes[2]);
  facts.number("k", matrices[0].sizes[2]);
  if (batch_count > 1) facts.number("batch_count", batch_count);
  constexpr std::array<std::array<const char*, 4>, 3> kKeys{{{"a_type", "a_order", "lda", "stride_a"},
                                                             {"b_type", "b_order", "ldb", "stride_b"},
                                                             {"c_type", "c_order", "ldc", "stride_c"}}};
  for (std::size_t i = 0; i < matrices.size(); ++i) {
    const auto& [type, sizes, strides] = matrices[i];
    const bool has_rows = strides[2] == 1;
    facts.word(kKeys[i][0], cudnn_type_name(type));
    if (has_rows) facts.word(kKeys[i][1], "row");
    facts.number(kKeys[i][2], strides[has_rows ? 1 : 2]);
    if (batch_count > 1) facts.number(kKeys[i][3], sizes[0] == 1 ? 0 : strides[0]);
  }
  const GraphPart& settings = linked(operation, CUDNN_ATTR_OPERATION_MATMUL_DESC);
  facts.word("compute", cudnn_type_name(choice_in<cudnnDataType_t>(settings, CUDNN_ATTR_MATMUL_COMP_TYPE)));
  for (const char* step : epilogue.steps) facts.step(step);
  return facts;
}

/// Such as attention. It is known by its size and its first tensor.
CallFacts other_graph_facts(const GraphOperations& operations) {
  CallFacts facts;
  facts.word("operation", "graph");
  facts.number("operations", std::ssize(operations));
  for (const auto& operation : operations) {
    for (const auto& [name, part] : operation->links) {
      if (part->kind != CUDNN_BACKEND_TENSOR_DESCRIPTOR) continue;
      add_input(facts, tensor_of(*part));
      return facts;
    }
  }
  return facts;
}

}  // namespace

CallFacts graph_facts(const GraphOperations& operations) {
  std::vector<CallFacts> products;
  for (const auto& operation : operations) {
    GraphOperations others = operations;
    std::erase(others, operation);
    if (operation->kind == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
      products.push_back(product_facts(*operation, others));
    for (const ConvolutionAttributes& names : kConvolutionAttributes) {
      if (operation->kind == names.kind) products.push_back(convolution_facts(*operation, names, others));
    }
  }
  return products.size() == 1 && !products[0].all.empty() ? products[0] : other_graph_facts(operations);
}

}  // namespace tilesmith::trace
