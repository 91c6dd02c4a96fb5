#include "plugins/pointwise/sources.hpp"

#include <bit>

namespace tilesmith::plugin::pointwise {
namespace {

bool is_plain(const Layout& layout, std::size_t axis) {
  return std::ranges::all_of(layout.inputs,
                             [&](const Input& x) { return x.sides[axis].form == Form::plain; });
}

bool merges_with_next(const Layout& layout, std::size_t axis) {
  return is_plain(layout, axis) && is_plain(layout, axis + 1) && layout.concat_axis != axis + 1 &&
         std::ranges::all_of(layout.inputs, [&](const Input& x) {
           const Side &outer = x.sides[axis], &inner = x.sides[axis + 1];
           return outer.length == 1 || real(outer.stride) == real(inner.stride) * real(inner.length);
         });
}

void drop_axis(Layout& layout, std::size_t axis) {
  const auto place = static_cast<std::ptrdiff_t>(axis);
  layout.shape.erase(layout.shape.begin() + place);
  for (Input& input : layout.inputs) input.sides.erase(input.sides.begin() + place);
  if (layout.concat_axis > axis) --*layout.concat_axis;
}

/// Place i of y lies at (step * i + first) / divisor in the input.
struct Line {
  std::int64_t step, first, divisor;
};

Line line_of(const Side& side, Coordinates coordinates) {
  const std::int64_t up = side.numerator, down = side.denominator;
  const bool is_single = side.length == 1;
  switch (coordinates) {
    case Coordinates::half_pixel_symmetric:
      return {2 * down, (1 - side.length) * down + (side.extent - 1) * up, 2 * up};
    case Coordinates::align_corners:
      return is_single ? Line{0, 0, 1} : Line{side.extent - 1, 0, side.length - 1};
    case Coordinates::asymmetric:
      return {down, 0, up};
    case Coordinates::tf_half_pixel_for_nn:
      return {2 * down, down, 2 * up};
    default:
      if (is_single && coordinates == Coordinates::pytorch_half_pixel) return {0, 0, 1};
      return {2 * down, down - up, 2 * up};
  }
}

/// One on which rounding down gives what `rounding` gives on `line`.
Line rounding_down(const Line& line, Rounding rounding) {
  const auto [step, first, divisor] = line;
  if (rounding == Rounding::floor) return line;
  if (rounding == Rounding::ceil) return {step, first + divisor - 1, divisor};
  return {step, first + (divisor - (rounding == Rounding::round_prefer_floor ? 1 : 0)) / 2, divisor};
}

std::string resized_side(const Input& input, std::size_t axis) {
  const Side& side = input.sides[axis];
  Line line = line_of(side, input.coordinates);
  const std::int64_t common = std::gcd(std::gcd(line.step, line.first), line.divisor);
  line = {line.step / common, line.first / common, line.divisor / common};
  if (side.form == Form::nearest) line = rounding_down(line, input.rounding);
  const bool is_small =
      std::max(line.step * side.length + std::abs(line.first), side.extent * line.divisor) <= INT32_MAX;
  return fmt::format("Resized<{}, {}, {}, {}, {}, {}, {}, {}>", axis, side.stride, side.extent,
                     side.form == Form::linear, is_small ? "int" : "i64", line.step, line.first,
                     line.divisor);
}

/// A part of the concat begins at `start` along its axis.
std::string source_type(const Layout& layout, std::size_t place, std::int64_t start = 0) {
  const Input& input = layout.inputs[place];
  const std::int64_t shift = start == 0 ? 0 : start * input.sides[*layout.concat_axis].stride;
  std::string type = fmt::format("Source<{}, {}, {}, {}, {}, {}U", place, input.type.in_cuda,
                                 item_distances(input), input.counts_from_end ? 1 : 0,
                                 offset_from_item(input) - shift, std::bit_cast<std::uint32_t>(input.fill));
  for (std::size_t axis = 0; axis < input.sides.size(); ++axis) {
    const Side& side = input.sides[axis];
    type += ", ";
    if (side.form == Form::plain) {
      type += fmt::format("Plain<{}, {}>", axis, side.stride);
    } else if (side.form == Form::gather) {
      type += fmt::format("Gathered<{}, {}, {}, {}>", axis, side.stride, side.extent,
                          source_type(layout, *input.indices));
    } else if (side.form == Form::nearest || side.form == Form::linear) {
      type += resized_side(input, axis);
    } else {
      type += fmt::format("Padded<{}, {}, {}, Form({}), {}>", axis, side.stride, side.extent,
                          static_cast<int>(side.form), side.before);
    }
  }
  return type + ">";
}

}  // namespace

Layout with_merged_axes(Layout layout) {
  const std::size_t first = layout.is_per_token ? 1 : 0;  // The length stays an axis of its own.
  for (std::size_t axis = layout.shape.size(); axis-- > first && layout.shape.size() > 1;) {
    if (layout.shape[axis] == 1 && is_plain(layout, axis) && layout.concat_axis != axis)
      drop_axis(layout, axis);
  }
  for (std::size_t axis = layout.shape.size() - 1; axis-- > first;) {
    if (!merges_with_next(layout, axis)) continue;
    layout.shape[axis] *= layout.shape[axis + 1];
    for (Input& input : layout.inputs) {
      const std::int64_t length = input.sides[axis].length * input.sides[axis + 1].length;
      input.sides[axis] = {.length = length, .extent = length, .stride = input.sides[axis + 1].stride};
    }
    drop_axis(layout, axis + 1);
  }
  return layout;
}

std::string item_distances(const Input& input) {
  return fmt::format("{}, {}", input.is_per_token ? 0 : input.item_stride(), input.token_stride());
}

std::int64_t offset_from_item(const Input& input) {
  return input.offset - (input.counts_from_end ? volume(input.shape) : 0);
}

std::string source_types(const Layout& layout) {
  std::string types;
  for (const std::vector<std::size_t>& parts : layout.variables) {
    if (!types.empty()) types += ", ";
    if (parts.empty()) {
      types += "Length";
      continue;
    }
    std::int64_t start = 0;
    for (std::size_t i = 0; i + 1 < parts.size(); ++i) {
      const std::int64_t end = start + layout.inputs[parts[i]].sides[*layout.concat_axis].length;
      types +=
          fmt::format("Joined<{}, {}, {}, ", *layout.concat_axis, end, source_type(layout, parts[i], start));
      start = end;
    }
    types += source_type(layout, parts.back(), start) + std::string(parts.size() - 1, '>');
  }
  return types;
}

Argument sources_argument(const Problem& p) {
  Argument sources = {.name = "sources"};
  for (const Input& input : p.given.inputs) sources.fields.push_back(input.name);
  if (p.max_length > 0) sources.fields.emplace_back("length");
  return sources;
}

Family fast_family(const Problem& p, const std::string& name) {
  // A part's index is worked out at every place of y, even where another part is read.
  std::int64_t largest_item = volume(p.given.shape);
  double reach = 0;
  for (const Input& input : p.merged.inputs) {
    largest_item = std::max(largest_item, input.item_stride());
    const auto axis = p.merged.concat_axis;
    const double beyond = axis ? std::abs(real(input.sides[*axis].stride)) * real(p.merged.shape[*axis]) : 0;
    reach = std::max(reach, real(volume(input.shape)) + beyond);
  }
  Launch launch = p.waiting_launch("pointwise_" + name);
  launch.args = {"batch", "sources", "y"};
  return {.name = name,
          .valid_when = small_aligned_buffers(
              fmt::format("batch * {} + {:.0f}", largest_item, std::min(reach, real(max_elements)))),
          .scratch = {sources_argument(p)},
          .launches = {launch}};
}

std::optional<Crossing> crossing_of(const Layout& layout) {
  if (layout.is_per_token) return std::nullopt;  // Tiles need sides that are known.
  for (const Input& input : layout.inputs) {
    if (std::abs(input.sides.back().stride) <= 1) continue;
    for (std::size_t axis = input.sides.size() - 1; axis-- > 0;) {
      if (std::abs(input.sides[axis].stride) == 1) return Crossing{axis, input.type.bytes};
    }
  }
  return std::nullopt;
}

}  // namespace tilesmith::plugin::pointwise
