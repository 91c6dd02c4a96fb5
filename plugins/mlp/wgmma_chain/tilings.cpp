#include "plugins/mlp/wgmma_chain/tilings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cctype>

#include "plugins/common/spaces/hopper/space.hpp"
#include "plugins/common/spaces/hopper/starts.hpp"

namespace tilesmith::plugin::mlp {
namespace {

/// Such as "128x96/ping_pong/cluster2x1" or "16x32/splits4".
std::string label_of(const Table& tiling) {
  std::string label = fmt::format("{}x{}", value_of(tiling, "BLOCK_M"), value_of(tiling, "BLOCK_N"));
  if (value_of<bool>(tiling, "PING_PONG")) label += "/ping_pong";
  const std::int64_t down = value_of(tiling, "CLUSTER_M"), across = value_of(tiling, "CLUSTER_N");
  if (down * across > 1) label += fmt::format("/cluster{}x{}", down, across);
  if (value_of(tiling, "SPLITS") > 1) label += fmt::format("/splits{}", value_of(tiling, "SPLITS"));
  return label;
}

std::string literal_of(const Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return "'" + *text + "'";
  return std::visit([](const auto& held) { return fmt::format("{}", held); }, value);
}

/// An expression for one parameter of the tiling that is numbered `choice`.
std::string chosen(const std::vector<Table>& tilings, std::size_t field) {
  std::vector<std::string> values;
  values.reserve(tilings.size());
  for (const Table& tiling : tilings) values.push_back(literal_of(tiling[field].second));
  return fmt::format("[{}][choice]", fmt::join(values, ", "));
}

}  // namespace

Tilings::Tilings(const hopper::Product& product, const Gpu& gpu, std::size_t first_layer, std::size_t count)
    : suffix_(fmt::format("_{}", first_layer)), parameter_{"TILING" + suffix_, {}} {
  hopper::Options options = hopper::options_of(product);
  options.prefetches = {product.m <= 64 && !product.has_pairs() ? 4 : 0};
  const Variety variety = {.most = count, .leaders = 3};
  const std::vector<Table> tilings = hopper::choose_starts(product, options, gpu, variety);
  if (tilings.empty()) return;

  std::string choice;
  for (const Table& tiling : tilings) {
    choice +=
        fmt::format("{} if {} == '{}' else ", parameter_.values.size(), parameter_.name, label_of(tiling));
    parameter_.values.emplace_back(label_of(tiling));
  }
  names_.let = {
      {"choice", choice + "0"}, {"m", "batch"}, {"n", product.n}, {"k", product.k}, {"batch_count", 1}};
  for (std::size_t field = 0; field < tilings.front().size(); ++field) {
    const std::string& name = tilings.front()[field].first;
    std::string value = chosen(tilings, field);
    // A smaller budget shortens the ring.
    if (name == "LAG") value = fmt::format("min({}, ring_stages - 1)", value);
    // Few outputs leave soonest straight from the registers.
    if (name == "STORE" && std::min(product.m, product.n) <= 32) value = "'direct'";
    names_.macros.emplace_back(name, value);
  }
  hopper::add_tiling(names_, product);
  hopper::add_shared_memory(names_, product, options, "max(shared_budget, other_bytes + 3 * stage_bytes)");
}

void Tilings::add_to(Family& family) const {
  const auto add = [this](Table& to, const Table& from) {
    for (auto [name, value] : from) {
      scope(value);
      to.emplace_back(name + suffix_, value);
    }
  };
  family.params.push_back(parameter_);
  add(family.let, names_.let);
  add(family.macros, names_.macros);
  const Rule count = hopper::numbered_in_32_bits();
  family.valid_when.push_back({scoped(count.rule), count.why});
}

Launch Tilings::scoped(Launch launch) const {
  for (std::vector<Expr>* sizes : {&launch.grid, &launch.block, &launch.cluster}) {
    for (Expr& size : *sizes) scope(size);
  }
  scope(launch.shared_memory);
  return launch;
}

TensorMap Tilings::scoped(TensorMap map) const {
  for (Expr& side : map.box) scope(side);
  scope(map.swizzle);
  return map;
}

// Each layer has its own copy of the space's names, so the suffix goes on every one of them outside quotes.
std::string Tilings::scoped(const std::string& expression) const {
  const auto defines = [](const Table& table, const std::string& name) {
    return std::ranges::find(table, name, &Table::value_type::first) != table.end();
  };
  std::string result, word;
  bool is_quoted = false;
  for (const char letter : expression + ' ') {
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_') {
      word += letter;
      continue;
    }
    result += word +
              (!is_quoted && (defines(names_.let, word) || defines(names_.macros, word)) ? suffix_ : "") +
              letter;
    if (letter == '\'') is_quoted = !is_quoted;
    word.clear();
  }
  result.pop_back();
  return result;
}

void Tilings::scope(Expr& expression) const {
  if (auto* text = std::get_if<std::string>(&expression)) *text = scoped(*text);
}

}  // namespace tilesmith::plugin::mlp
