// The sizes and types of cublasLtMatmul, which its descriptors tell.
#include <cublasLt.h>

#include <algorithm>

#include "tracer/injection/libraries/cublas_types.hpp"

namespace tilesmith::trace {
namespace {

struct MatrixKeys {
  const char *type, *order, *leading, *stride;
};

struct LtMatrix {
  cudaDataType type;
  cublasLtOrder_t order;
  std::int64_t rows, columns, leading, stride;
  int batch_count;

  bool operator==(const LtMatrix&) const = default;

  void add_to(CallFacts& facts, const MatrixKeys& keys) const {
    facts.word(keys.type, cuda_type_name(type));
    if (order != CUBLASLT_ORDER_COL) facts.word(keys.order, order == CUBLASLT_ORDER_ROW ? "row" : "tiled");
    facts.number(keys.leading, leading);
    if (batch_count > 1) facts.number(keys.stride, stride);
  }
};

/// Each step is a bit of the enum.
void add_epilogue(CallFacts& facts, unsigned epilogue, const char* bias) {
  constexpr unsigned kAux = CUBLASLT_EPILOGUE_RELU_AUX & ~CUBLASLT_EPILOGUE_RELU;
  constexpr unsigned kBiasGradient = (CUBLASLT_EPILOGUE_DRELU_BGRAD & ~CUBLASLT_EPILOGUE_DRELU) |
                                     CUBLASLT_EPILOGUE_BGRADA | CUBLASLT_EPILOGUE_BGRADB;
  if ((epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) facts.step(bias);
  if ((epilogue & CUBLASLT_EPILOGUE_RELU) != 0) facts.step("relu");
  if ((epilogue & CUBLASLT_EPILOGUE_GELU) != 0) facts.step("gelu_tanh");
  if ((epilogue & CUBLASLT_EPILOGUE_DRELU & ~kAux) != 0) facts.step("relu_gradient");
  if ((epilogue & CUBLASLT_EPILOGUE_DGELU & ~kAux) != 0) facts.step("gelu_gradient");
  if ((epilogue & kBiasGradient) != 0) facts.step("bias_gradient");
  if ((epilogue & kAux) != 0) facts.step("auxiliary_buffer");
}

class LtMatmul {
 public:
  explicit LtMatmul(const Hook& hook)
      : of_layout_(TILESMITH_SIBLING(hook, cublasLtMatrixLayoutGetAttribute)),
        of_product_(TILESMITH_SIBLING(hook, cublasLtMatmulDescGetAttribute)) {}

  void operator()(const CallArguments& arguments, CallFacts& facts) const {
    enum Place { kProduct = 1, kAlpha = 2, kA = 4, kB = 6, kBeta = 7, kC = 9, kD = 11 };
    const auto setting = [&]<class T>(cublasLtMatmulDescAttributes_t name, T value) {
      std::size_t written = 0;
      of_product_(arguments.at<cublasLtMatmulDesc_t>(kProduct), name, &value, sizeof value, &written);
      return value;
    };
    const LtMatrix a = matrix(arguments, kA), b = matrix(arguments, kB), d = matrix(arguments, kD);
    const cublasOperation_t transa = setting(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_N);
    facts.word("operation", "gemm");
    facts.number("m", d.rows);
    facts.number("n", d.columns);
    facts.number("k", transa == CUBLAS_OP_N ? a.columns : a.rows);
    if (d.batch_count > 1) facts.number("batch_count", d.batch_count);
    facts.word("transa", transposition_name(transa));
    facts.word("transb", transposition_name(setting(CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_N)));
    a.add_to(facts, {"a_type", "a_order", "lda", "stride_a"});
    b.add_to(facts, {"b_type", "b_order", "ldb", "stride_b"});
    d.add_to(facts, {"c_type", "c_order", "ldc", "stride_c"});
    facts.word(
        "compute",
        compute_name(as_compute_type(setting(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, int{CUBLAS_COMPUTE_32F})),
                     a.type));

    const auto pointers = setting(CUBLASLT_MATMUL_DESC_POINTER_MODE, CUBLASLT_POINTER_MODE_DEVICE);
    add_scales(facts, setting(CUBLASLT_MATMUL_DESC_SCALE_TYPE, CUDA_R_32F), arguments.at<const void*>(kAlpha),
               arguments.at<const void*>(kBeta), pointers == CUBLASLT_POINTER_MODE_HOST);
    const bool has_narrow_inputs = a.type >= CUDA_R_8F_E4M3;
    if (pointers > CUBLASLT_POINTER_MODE_DEVICE ||
        (has_narrow_inputs && (setting(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, 0) != 0 ||
                               setting(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, 0) != 0)))
      facts.step("scales_by_row_or_block");

    const auto is_set = [&](cublasLtMatmulDescAttributes_t pointer) {
      return setting(pointer, Word{0}) != 0;
    };
    const bool reads_c = std::ranges::any_of(
        facts.all, [](const CallFact& fact) { return fact.key == std::string_view("beta"); });
    if (reads_c && arguments.at(kC) != 0) {
      if (const LtMatrix c = matrix(arguments, kC); c != d)
        c.add_to(facts, {"r_type", "r_order", "ldr", "stride_r"});
      if (is_set(CUBLASLT_MATMUL_DESC_C_SCALE_POINTER)) facts.step("residual_scale");
    }

    const unsigned epilogue = setting(CUBLASLT_MATMUL_DESC_EPILOGUE, 0U);
    const char* bias = "bias";
    if ((epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) {
      int type = setting(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, -1);
      if (type < 0) type = has_narrow_inputs && d.type == CUDA_R_32F ? CUDA_R_16BF : d.type;
      if (type != d.type) facts.word("bias_type", cuda_type_name(static_cast<cudaDataType>(type)));
      // It has a value for each row of D. Those are a layer's columns only if D is stored by column.
      if (d.order == CUBLASLT_ORDER_ROW) bias = "bias_by_row";
      if (d.batch_count > 1 && setting(CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, std::int64_t{0}) != 0)
        bias = "bias_by_batch";
    }
    add_epilogue(facts, epilogue, bias);
    if (is_set(CUBLASLT_MATMUL_DESC_AMAX_D_POINTER)) facts.step("output_amax");
    if (is_set(CUBLASLT_MATMUL_DESC_D_SCALE_POINTER)) facts.step("output_scale");
  }

 private:
  LtMatrix matrix(const CallArguments& arguments, std::size_t place) const {
    LtMatrix matrix{};
    const auto read = [&](cublasLtMatrixLayoutAttribute_t name, auto& value) {
      std::size_t written = 0;
      of_layout_(arguments.at<cublasLtMatrixLayout_t>(place), name, &value, sizeof value, &written);
    };
    read(CUBLASLT_MATRIX_LAYOUT_TYPE, matrix.type);
    read(CUBLASLT_MATRIX_LAYOUT_ORDER, matrix.order);
    read(CUBLASLT_MATRIX_LAYOUT_ROWS, matrix.rows);
    read(CUBLASLT_MATRIX_LAYOUT_COLS, matrix.columns);
    read(CUBLASLT_MATRIX_LAYOUT_LD, matrix.leading);
    read(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, matrix.batch_count);
    if (matrix.batch_count > 1) read(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.stride);
    return matrix;
  }

  decltype(&cublasLtMatrixLayoutGetAttribute) of_layout_;
  decltype(&cublasLtMatmulDescGetAttribute) of_product_;
};

}  // namespace

LibraryFunction cublaslt_function(const Hook& hook) {
  if (hook.name != std::string_view("cublasLtMatmul")) return {};
  return {.describe = LtMatmul(hook)};
}

}  // namespace tilesmith::trace
