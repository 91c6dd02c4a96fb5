#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>

#include "tests/support/layer_dice.hpp"

namespace tilesmith::test {
namespace {

class OperatorDice : Dice {
 public:
  using Dice::Dice;

  std::string pool() {
    std::string keys = common();
    keys += fmt::format("layout = '{}'\n", one_of({"nchw", "nhwc", "nhwc"}));
    keys += fmt::format("kind = '{}'\n", one_of({"max", "average"}));
    keys += fmt::format("batch = {}\n", size(40));
    if (chance(0.4)) {
      const int side = chance(0.5) ? 8 : 120;
      keys += fmt::format("channels = {}\n", packets(side == 8 ? 2000 : 100));
      keys += fmt::format("height = {}\n", packets(side));
      return keys + fmt::format("width = {}\nsize = 'global'\n", packets(side));
    }
    std::vector<int> sizes, strides, dilations, padding;
    for (const char* side : {"height", "width"}) {
      sizes.push_back(between(1, chance(0.8) ? 3 : 18));
      strides.push_back(between(1, 3));
      dilations.push_back(chance(0.75) ? 1 : between(2, 3));
      padding.insert(padding.end(), {between(0, sizes.back() / 2), between(0, sizes.back() / 2)});
      keys += fmt::format("{} = {}\n", side, sizes.back() * dilations.back() + between(0, 50));
    }
    keys += fmt::format("channels = {}\n", packets(100));
    keys += fmt::format("ceil_mode = {}\n", chance(0.5));
    return keys + fmt::format("size = {}\nstride = {}\ndilation = {}\npadding = {}\ncount_padding = {}\n",
                              sizes, strides, dilations, padding, chance(0.5));
  }

  std::string norm() {
    const std::string kind = one_of({"layer", "layer", "rms", "group", "group", "softmax", "log_softmax"});
    std::string keys = common() + fmt::format("kind = '{}'\n", kind);
    keys += fmt::format("activation = '{}'\n", chance(0.5) ? "none" : activation());
    if (!kind.ends_with("softmax")) {
      for (const char* key : {"scale", "bias"}) keys += fmt::format("{} = {}\n", key, chance(0.7));
    }
    int columns = packets(chance(0.3) ? 100 : chance(0.7) ? 4000 : 60'000), inner = 1;
    if (kind == "group") {
      const int groups = packets(32);
      columns = groups * packets(16);
      inner = packets(chance(0.5) ? 64 : 5000);
      keys += fmt::format("groups = {}\nlayout = '{}'\n", groups, one_of({"nchw", "nhwc"}));
    } else if (chance(0.3)) {
      columns = packets(400);
      inner = packets(400);
    }
    return keys + fmt::format("columns = {}\ninner = {}\nrows = {}\n", columns, inner,
                              size(std::min(1 + 4'000'000 / (columns * inner), 5000)));
  }

  std::string pointwise() {
    std::string keys = common();
    shape_.resize(between(1, 4));
    for (int& side : shape_) side = packets(std::array{20'000, 300, 48, 16}.at(shape_.size() - 1));
    if (chance(0.3)) shape_.back() = between(1, 8);

    std::vector<std::string> names;
    if (chance(0.25)) {
      keys += concat();
      names.emplace_back("concat");
    }
    for (int i = between(names.empty() ? 1 : 0, 2); i > 0; --i) {
      names.push_back(fmt::format("x{}", i));
      add_input(names.back(), shape_, /*is_part=*/false);
    }
    std::string text = chance(0.5) ? names.front() : fmt::format("silu({})", names.front());
    for (std::size_t i = 1; i < names.size(); ++i) {
      text = fmt::format(fmt::runtime(one_of({"{0} + {1}", "relu({0} - {1})", "({0}) * sigmoid({1})"})), text,
                         names[i]);
    }
    return keys + fmt::format("batch = {}\nshape = {}\ninputs = [{}]\nexpression = '{}'\n", size(40), shape_,
                              fmt::join(inputs_, ", "), text);
  }

 private:
  std::string common() {
    const std::string dtype = one_of({"f16", "f16", "bf16", "f32"});
    return fmt::format("dtype = '{}'\noverlap = {}\n", dtype, chance(0.5));
  }

  /// Often whole packets, of any width.
  int packets(int most) {
    const int packet = std::min(chance(0.5) ? 8 : 1 << between(0, 2), most);
    return packet * between(1, most / packet);
  }

  int any_axis() { return between(0, static_cast<int>(shape_.size()) - 1); }

  std::string concat() {
    const int axis = any_axis();
    std::vector<std::string> parts(between(1, 3));
    std::vector<int> extent = shape_;
    shape_[axis] = 0;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      shape_[axis] += extent[axis] = packets(24);
      add_input(parts[i] = fmt::format("part{}", i), extent, /*is_part=*/true);
    }
    return fmt::format("concat = {{ axis = {}, inputs = {} }}\n", axis, parts);
  }

  void add_input(const std::string& name, std::vector<int> extent, bool is_part) {
    std::string table = fmt::format("name = '{}', weights = {}", name, chance(0.15));
    if (chance(0.2)) table += fmt::format(", dtype = '{}'", one_of({"f32", "bf16", "u8", "i8"}));
    if (!is_part && chance(0.5)) table += change_an_axis(name, extent);
    inputs_.push_back(fmt::format("{{ {}, {} }}", table, view_of(extent)));
  }

  /// Broadcasts, pads, resizes or gathers it.
  std::string change_an_axis(const std::string& name, std::vector<int>& extent) {
    const int axis = any_axis(), length = shape_[axis];
    const std::string form = one_of({"broadcast", "pad", "resize", "gather"});
    extent[axis] = form == "broadcast" ? 1 : between(1, form == "pad" ? length : 2 * length);
    std::vector<int> numbers(shape_.size(), form == "pad" ? 0 : 1);
    if (form == "pad") {
      numbers[axis] = between(0, length - extent[axis]);
      return fmt::format(", pad = {{ before = {}, mode = '{}' }}", numbers,
                         one_of({"constant", "reflect", "edge", "wrap"}));
    }
    if (form == "resize") {
      const std::string mode = one_of({"nearest", "linear"});
      return fmt::format(", resize = {{ mode = '{}', coordinates = '{}' }}", mode,
                         one_of({"half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"}));
    }
    if (form == "broadcast") return "";
    numbers[axis] = length;
    inputs_.push_back(
        fmt::format("{{ name = '{}_at', dtype = '{}', shape = {} }}", name, one_of({"i32", "i64"}), numbers));
    return fmt::format(", gather = {{ axis = {}, indices = '{}_at' }}", axis, name);
  }

  /// Dense, or a slice of an item in which two axes may have traded places.
  std::string view_of(const std::vector<int>& extent) {
    if (chance(0.35)) return fmt::format("shape = {}", extent);
    std::vector<int> order(extent.size()), strides(extent.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (chance(0.7)) std::swap(order.front(), order[any_axis()]);
    int item = 1, offset = 0;
    for (const int axis : order) {
      const int step = chance(0.9) ? 1 : 2, spare = chance(0.8) ? 0 : packets(8);
      strides[axis] = step * item;
      offset += spare * item;
      item *= extent[axis] * step + spare;
    }
    return fmt::format("shape = [{}], strides = {}, offset = {}, extent = {}", item, strides, offset, extent);
  }

  std::vector<int> shape_;
  std::vector<std::string> inputs_;
};

}  // namespace

std::string random_operator_keys(const std::string& plugin, Random& random) {
  OperatorDice dice(random);
  return plugin == "pool" ? dice.pool() : plugin == "norm" ? dice.norm() : dice.pointwise();
}

}  // namespace tilesmith::test
