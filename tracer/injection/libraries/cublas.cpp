// The sizes and types of the calls of cublas_v2.h. A function's name gives its types and its routine, and the
// routine gives the places of its arguments.
#include <algorithm>
#include <cstring>
#include <iterator>
#include <sstream>
#include <string>

#include "tracer/injection/libraries/cublas_types.hpp"

namespace tilesmith::trace {
namespace {

struct Signature {
  const char* routines;
  const char* parameters;  ///< Those after the handle. A dot is one of no interest.
};

constexpr std::array kSignatures{
    Signature{"gemm gemm3m", "transa transb m n k alpha . lda . ldb beta . ldc"},
    Signature{"gemmBatched gemm3mBatched", "transa transb m n k alpha . lda . ldb beta . ldc batch_count"},
    Signature{"gemmStridedBatched gemm3mStridedBatched",
              "transa transb m n k alpha . lda stride_a . ldb stride_b beta . ldc stride_c batch_count"},
    Signature{"gemmEx gemm3mEx", "transa transb m n k alpha . a_type lda . b_type ldb beta . c_type ldc"},
    Signature{"GemmEx", "transa transb m n k alpha . a_type lda . b_type ldb beta . c_type ldc compute"},
    Signature{"GemmBatchedEx",
              "transa transb m n k alpha . a_type lda . b_type ldb beta . c_type ldc batch_count compute"},
    Signature{"GemmStridedBatchedEx",
              "transa transb m n k alpha . a_type lda stride_a . b_type ldb stride_b beta . c_type ldc "
              "stride_c batch_count compute"},
    Signature{"gemv", "transa m n alpha . lda . incx beta . incy"},
    Signature{"gemvBatched", "transa m n alpha . lda . incx beta . incy batch_count"},
    Signature{"gemvStridedBatched",
              "transa m n alpha . lda stride_a . incx stride_b beta . incy stride_c batch_count"},

    Signature{"amax amin asum axpy copy dot dotc dotu nrm2 rot rotm scal swap", "n"},
    Signature{"IamaxEx IaminEx AsumEx CopyEx DotEx DotcEx Nrm2Ex RotEx RotmEx SwapEx", "n . type"},
    Signature{"AxpyEx ScalEx", "n . . . type"},
    Signature{"ger gerc geru", "m n"},
    Signature{"gbmv", "transa m n"},
    Signature{"symv hemv spmv hpmv syr her spr hpr syr2 her2 spr2 hpr2 tpttr trttp", ". n"},
    Signature{"sbmv hbmv", ". n k"},
    Signature{"trmv tpmv trsv tpsv", ". transa . n"},
    Signature{"tbmv tbsv", ". transa . n k"},
    Signature{"syrk herk syr2k her2k syrkx herkx syrkEx herkEx syrk3mEx herk3mEx", ". transa n k"},
    Signature{"symm hemm", ". . m n"},
    Signature{"trmm trsm", ". . transa . m n"},
    Signature{"trsmBatched", ". . transa . m n . . . . . batch_count"},
    Signature{"geam", "transa transb m n"},
    Signature{"dgmm", ". m n"},
    Signature{"getrfBatched", "n . . . . batch_count"},
    Signature{"getriBatched", "n . . . . . . batch_count"},
    Signature{"getrsBatched", "transa n k . . . . . . batch_count"},
    Signature{"matinvBatched", "n . . . . . batch_count"},
    Signature{"geqrfBatched", "m n . . . . batch_count"},
    Signature{"gelsBatched", "transa m n k . . . . . . batch_count"},
};

/// What stands between "cublas" and the routine.
struct TypePrefix {
  std::string_view letters;
  cudaDataType input, output;
  cublasComputeType_t compute;
};

constexpr std::array kTypePrefixes{
    TypePrefix{"S", CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F},
    TypePrefix{"D", CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F},
    TypePrefix{"C", CUDA_C_32F, CUDA_C_32F, CUBLAS_COMPUTE_32F},
    TypePrefix{"Z", CUDA_C_64F, CUDA_C_64F, CUBLAS_COMPUTE_64F},
    TypePrefix{"H", CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_16F},
    TypePrefix{"HSH", CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_32F},
    TypePrefix{"HSS", CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F},
    TypePrefix{"TST", CUDA_R_16BF, CUDA_R_16BF, CUBLAS_COMPUTE_32F},
    TypePrefix{"TSS", CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F},
    TypePrefix{"Is", CUDA_R_32F},
    TypePrefix{"Id", CUDA_R_64F},
    TypePrefix{"Ic", CUDA_C_32F},
    TypePrefix{"Iz", CUDA_C_64F},
    TypePrefix{"Sc", CUDA_C_32F},
    TypePrefix{"Cs", CUDA_C_32F},
    TypePrefix{"Dz", CUDA_C_64F},
    TypePrefix{"Zd", CUDA_C_64F},
    TypePrefix{""},  // Its types are arguments.
};

std::vector<std::string> words_in(const char* text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

cudaDataType scale_type(cublasComputeType_t compute, cudaDataType output) {
  const std::string_view sums = compute_name(compute, CUDA_R_16F);
  if (output == CUDA_C_32F || output == CUDA_C_64F || output == CUDA_R_64F || sums == "i32") return output;
  return sums == "f16" ? CUDA_R_16F : CUDA_R_32F;
}

class BlasRoutine {
 public:
  BlasRoutine(const Hook& hook, const TypePrefix& prefix, std::string_view routine, const char* parameters)
      : prefix_(prefix),
        math_mode_(TILESMITH_SIBLING(hook, cublasGetMathMode)),
        pointer_mode_(TILESMITH_SIBLING(hook, cublasGetPointerMode_v2)) {
    const std::vector<std::string> names = words_in(parameters);
    const auto place_of = [&](const char* name) {
      const auto found = std::ranges::find(names, name);
      return found == names.end() ? 0 : static_cast<std::size_t>(found - names.begin()) + 1;
    };
    const auto add = [&](std::initializer_list<const char*> keys, Reading reading) {
      for (const char* key : keys) {
        if (place_of(key) != 0) plain_.push_back({key, place_of(key), reading});
      }
    };
    const Reading size = std::string_view(hook.name).ends_with("_64") ? Reading::wide : Reading::narrow;
    add({"m", "n", "k", "batch_count"}, size);
    add({"transa", "transb"}, Reading::transposition);
    add({"lda", "ldb", "ldc", "incx", "incy"}, size);
    add({"stride_a", "stride_b", "stride_c"}, Reading::wide);
    places_ = {place_of("alpha"),  place_of("beta"),   place_of("type"),   place_of("a_type"),
               place_of("b_type"), place_of("c_type"), place_of("compute")};
    if (places_.alpha != 0) operation_ = routine.starts_with("gemv") ? "gemv" : "gemm";
  }

  void operator()(const CallArguments& arguments, CallFacts& facts) const {
    if (operation_ != nullptr) facts.word("operation", operation_);
    for (const auto& [key, place, reading] : plain_) {
      if (reading == Reading::transposition) {
        facts.word(key, transposition_name(arguments.at<cublasOperation_t>(place)));
      } else {
        facts.number(key,
                     reading == Reading::wide ? arguments.at<std::int64_t>(place) : arguments.at<int>(place));
      }
    }
    const auto given = [&]<class T>(std::size_t place, T otherwise) {
      return place != 0 ? arguments.at<T>(place) : otherwise;
    };
    if (operation_ == nullptr) return facts.word("type", cuda_type_name(given(places_.type, prefix_.input)));

    const cudaDataType a = given(places_.a_type, prefix_.input), c = given(places_.c_type, prefix_.output);
    facts.word("a_type", cuda_type_name(a));
    facts.word("b_type", cuda_type_name(given(places_.b_type, prefix_.input)));
    facts.word("c_type", cuda_type_name(c));
    auto* const handle = arguments.at<cublasHandle_t>(0);
    const cublasComputeType_t compute =
        with_math_mode(as_compute_type(given(places_.compute, int{prefix_.compute})), handle);
    facts.word("compute", compute_name(compute, a));
    cublasPointerMode_t pointers = CUBLAS_POINTER_MODE_DEVICE;
    pointer_mode_(handle, &pointers);
    add_scales(facts, scale_type(compute, c), arguments.at<const void*>(places_.alpha),
               arguments.at<const void*>(places_.beta), pointers == CUBLAS_POINTER_MODE_HOST);
  }

 private:
  enum class Reading { narrow, wide, transposition };
  struct Plain {
    const char* key;
    std::size_t place;
    Reading reading;
  };

  cublasComputeType_t with_math_mode(cublasComputeType_t compute, cublasHandle_t handle) const {
    if (compute != CUBLAS_COMPUTE_32F || operation_ != std::string_view("gemm")) return compute;
    cublasMath_t mode = CUBLAS_DEFAULT_MATH;
    math_mode_(handle, &mode);
    const int kind = mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    return kind == CUBLAS_TF32_TENSOR_OP_MATH ? CUBLAS_COMPUTE_32F_FAST_TF32
           : kind == CUBLAS_TENSOR_OP_MATH    ? CUBLAS_COMPUTE_32F_FAST_16F
                                              : compute;
  }

  TypePrefix prefix_;
  decltype(&cublasGetMathMode) math_mode_;
  decltype(&cublasGetPointerMode_v2) pointer_mode_;
  const char* operation_ = nullptr;  ///< Of a matrix product.
  std::vector<Plain> plain_;
  struct {
    std::size_t alpha, beta, type, a_type, b_type, c_type, compute;  ///< 0 if it has no such argument.
  } places_{};
};

}  // namespace

LibraryFunction cublas_function(const Hook& hook) {
  std::string_view name = hook.name + std::strlen("cublas");
  name = name.substr(0, name.find('_'));
  for (const TypePrefix& prefix : kTypePrefixes) {
    if (!name.starts_with(prefix.letters)) continue;
    const std::string_view routine = name.substr(prefix.letters.size());
    for (const auto& [routines, parameters] : kSignatures) {
      if (std::ranges::count(words_in(routines), routine) > 0)
        return {.describe = BlasRoutine(hook, prefix, routine, parameters)};
    }
  }
  return {};
}

}  // namespace tilesmith::trace
