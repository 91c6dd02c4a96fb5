#include "plugins/pool/problem.hpp"

namespace tilesmith::plugin::pool {
namespace {

void read_both(const KeyReader& keys, const std::string& name, std::int64_t Axis::*member, Problem& p) {
  const Sizes values = keys.integers(name);
  if (values.empty() || values.size() > 2) keys.reject(name, "must be one number, or two as [height, width]");
  p.y.*member = values.front();
  p.x.*member = values.back();
}

void read_windows(const KeyReader& keys, Problem& p) {
  const bool is_global = keys.is_text("size") && keys.choice("size", {"global"}) == 0;
  if (!is_global) {
    read_both(keys, "size", &Axis::size, p);
    read_both(keys, keys.has("stride") ? "stride" : "size", &Axis::stride, p);
  }
  read_both(keys, "dilation", &Axis::dilation, p);
  const Sizes sides = keys.integers("padding", 0);
  if (sides.empty() || sides.size() == 3 || sides.size() > 4)
    keys.reject("padding", "must be one number, [height, width] or [top, bottom, left, right]");
  const auto side = [&](std::size_t place) { return sides[place * sides.size() / 4]; };
  p.y.pad_before = side(0);
  p.y.pad_after = side(1);
  p.x.pad_before = side(2);
  p.x.pad_after = side(3);
  if (!is_global) return;
  const char* complaint = "is not for a global pool; remove it";
  if (keys.has("stride")) keys.reject("stride", complaint);
  if (std::ranges::max(sides) > 0) keys.reject("padding", complaint);
  if (std::max(p.y.dilation, p.x.dilation) > 1) keys.reject("dilation", complaint);
}

bool has_empty_window(const Axis& axis) {
  if (axis.pad_before >= axis.span() || (axis.outputs - 1) * axis.stride >= axis.pad_before + axis.inputs)
    return true;
  // A window that starts in the padding may step over a short input. Where it lands repeats with this period.
  const std::int64_t period = axis.dilation / std::gcd(axis.dilation, axis.stride);
  for (std::int64_t i = 0; axis.dilation > axis.inputs && i < std::min(axis.outputs, period); ++i) {
    const std::int64_t start = i * axis.stride - axis.pad_before;
    if ((start % axis.dilation + axis.dilation) % axis.dilation >= axis.inputs) return true;
  }
  return false;
}

void place_windows(const KeyReader& keys, const char* name, Axis& axis) {
  const std::int64_t padded = axis.pad_before + axis.inputs + axis.pad_after;
  if (padded > max_size)
    keys.reject("padding",
                fmt::format("makes the {} {}, over the limit of {}; use less", name, padded, max_size));
  const bool rounds_up = keys.boolean("ceil_mode");
  const std::int64_t room = padded - axis.span() + (rounds_up ? axis.stride - 1 : 0);
  if (room < 0 || axis.span() > max_size) {
    keys.reject("size", fmt::format("spans {} pixels with its dilation, but the padded {} is only {}; use a "
                                    "smaller size or dilation, or more padding",
                                    axis.span(), name, padded));
  }
  axis.outputs = room / axis.stride + 1;
  if (rounds_up && (axis.outputs - 1) * axis.stride >= axis.pad_before + axis.inputs) --axis.outputs;
  if (has_empty_window(axis))
    keys.reject("padding", fmt::format("leaves a window with no pixel along the {}; use less", name));
}

}  // namespace

Problem parse_problem(const Json& json, const tilesmith_device& device) {
  const KeyReader keys(json);
  const std::int64_t height = keys.integer("height"), width = keys.integer("width");
  Problem p = {{keys, device},
               keys.choice("layout", {"nchw", "nhwc"}) == 1,
               keys.choice("kind", {"max", "average"}) == 0,
               keys.boolean("count_padding"),
               keys.integer("batch", 1, max_elements),
               keys.integer("channels"),
               {.inputs = height, .size = height},
               {.inputs = width, .size = width}};
  read_windows(keys, p);
  place_windows(keys, "height", p.y);
  place_windows(keys, "width", p.x);
  check_buffer_size("x",
                    {{"batch", p.batch}, {"channels", p.channels}, {"height", height}, {"width", width}});
  check_buffer_size(
      "y", {{"batch", p.batch}, {"channels", p.channels}, {"height", p.y.outputs}, {"width", p.x.outputs}});
  return p;
}

}  // namespace tilesmith::plugin::pool
