#include "plugins/common/layer.hpp"

#include <fmt/format.h>

#include <sstream>

namespace tilesmith::plugin {
namespace {

// In the order of the enum.
std::vector<std::string> dtype_names() {
  return {"f32", "tf32", "f16", "bf16", "e4m3"};
}

Table dtype_aliases() {
  return {{"fp32", "f32"}, {"float", "f32"},   {"float32", "f32"},   {"single", "f32"}, {"fp16", "f16"},
          {"half", "f16"}, {"float16", "f16"}, {"bfloat16", "bf16"}, {"bfloat", "bf16"}};
}

}  // namespace

std::string name_of(DType type) {
  return dtype_names()[static_cast<std::size_t>(type)];
}

std::string storage_of(DType type) {
  return name_of(stored_as(type));
}

std::string cuda_type_of(DType type) {
  if (type == DType::e4m3) return "__nv_fp8_e4m3";
  return type == DType::f16 ? "__half" : type == DType::bf16 ? "__nv_bfloat16" : "float";
}

Key dtype_key(bool offers_e4m3) {
  Table aliases = dtype_aliases();
  aliases.emplace_back("tensorfloat32", "tf32");
  std::vector<std::string> choices = dtype_names();
  if (offers_e4m3) {
    append(aliases, {{"fp8", "e4m3"}, {"float8_e4m3fn", "e4m3"}});
  } else {
    choices.pop_back();
  }
  return {.name = "dtype",
          .type = "choice",
          .help = "Type of the inputs and weights. Sums are kept in f32",
          .fallback = "f32",
          .choices = choices,
          .aliases = aliases};
}

Key out_dtype_key() {
  Table aliases = dtype_aliases();
  aliases.emplace_back("tf32", "f32");
  return {.name = "out_dtype",
          .type = "choice",
          .help = "Type of the output and its bias. By default, dtype, or bf16 for e4m3",
          .optional = true,
          .choices = {"f32", "f16", "bf16"},
          .aliases = aliases};
}

Key activation_key(Activation fallback, std::string help) {
  Key key = {.name = "activation", .type = "choice", .help = std::move(help), .fallback = name_of(fallback)};
#define NAMES_OF(name, aliases, ...) {#name, aliases},
  for (const auto& [name, aliases] :
       std::vector<std::pair<std::string, std::string>>{TILESMITH_ACTIVATIONS(NAMES_OF)}) {
    key.choices.push_back(name);
    std::istringstream words(aliases);
    for (std::string alias; words >> alias;) key.aliases.emplace_back(alias, name);
  }
#undef NAMES_OF
  return key;
}

Key f32_on_tensor_cores_key() {
  return {.name = "f32_on_tensor_cores",
          .type = "boolean",
          .help = "Whether f32 sums of 64 terms or more may run on tensor cores. By default, they may",
          .optional = true};
}

DType read_dtype(const KeyReader& keys) {
  return static_cast<DType>(keys.choice("dtype", dtype_names()));
}

DType read_out_dtype(const KeyReader& keys) {
  const auto type =
      static_cast<DType>(keys.choice(keys.has("out_dtype") ? "out_dtype" : "dtype", dtype_names()));
  return type == DType::e4m3 ? DType::bf16 : stored_as(type);
}

Activation read_activation(const KeyReader& keys) {
  return static_cast<Activation>(keys.choice("activation", activation_key({}, "").choices));
}

bool read_on_tensor_cores(const KeyReader& keys, std::int64_t terms) {
  // A product of tf32 pairs is a few last bits off. Only in sums this long does plain f32 round off more.
  constexpr std::int64_t fewest_terms = 64;
  const bool is_allowed = !keys.has("f32_on_tensor_cores") || keys.boolean("f32_on_tensor_cores");
  return read_dtype(keys) != DType::f32 || (is_allowed && terms >= fewest_terms);
}

std::string precision_of(DType type, bool on_tensor_cores) {
  return type == DType::f32 && on_tensor_cores ? "tf32x3" : name_of(type);
}

Argument null_pointer(std::string name) {
  return {.name = std::move(name), .type = "u64", .value = 0};
}

Argument bias_argument(std::string name, bool present, DType type, std::int64_t length) {
  if (!present) return null_pointer(std::move(name));
  return {.name = std::move(name), .type = storage_of(type), .shape = {length}, .weights = true};
}

std::vector<Expr> folded_grid(const std::string& blocks) {
  const std::string rows = fmt::format("ceil_div({}, 2**31 - 1)", blocks);
  return {fmt::format("ceil_div({}, {})", blocks, rows), rows};
}

Launch strided_launch(std::string entry, const std::string& tasks, std::vector<std::string> args) {
  return {.entry = std::move(entry),
          .grid = {fmt::format("min(ceil_div({}, 256), 2**20)", tasks)},
          .block = {256},
          .args = std::move(args)};
}

Expr overlap_if(bool is_asked_for) {
  return is_asked_for ? Expr{"device_arch >= 90"} : Expr{false};
}

Rule packet_alignment() {
  return {"alignment >= 16", "buffers are read and written in packets of up to 16 bytes"};
}

std::vector<Rule> tiled_validity(const std::string& blocks) {
  return {packet_alignment(), {blocks + " < 2**31", "the blocks are numbered along the grid's x alone"}};
}

}  // namespace tilesmith::plugin
