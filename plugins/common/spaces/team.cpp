#include "plugins/common/spaces/team.hpp"

#include <fmt/ranges.h>

namespace tilesmith::plugin {
namespace {

/// A thread holds up to this many elements. They take half of the registers that a block of 512 leaves it.
constexpr std::int64_t most_held = 64;
/// The block of teams that lie within a warp.
constexpr std::int64_t small_block = 128;

struct TeamShape {
  std::int64_t lanes, members, splits;

  std::int64_t width() const { return lanes * members; }
  std::int64_t threads() const { return width() <= 32 ? small_block : width(); }
  Table values() const { return {{"LANES", lanes}, {"MEMBERS", members}, {"SPLITS", splits}}; }
};

/// Sets, counted in packets of `vector` elements.
struct Units {
  std::int64_t vector, sets, columns, run, packets;

  Units(const Sets& data, std::int64_t elements)
      : vector(elements),
        sets(std::max<std::int64_t>(vector / data.run, 1)),
        columns(data.columns / sets),
        run(ceil_div(data.run, vector)),
        packets(data.rows * run) {}
};

std::int64_t widest_vector(DType type, const Sets& data) {
  const std::int64_t within_run = widest_packet(type, data.run);
  return within_run == data.run ? widest_packet(type, data.columns * data.run) : within_run;
}

Family family_of(std::string name, const Sets& data, const Units& units) {
  return {
      .name = std::move(name),
      .let = {{"blocks",
               fmt::format("SPLITS * ceil_div({} * {}, threads // MEMBERS)", data.outer, units.columns)}},
      .macros = {{"set_rows", data.rows},
                 {"set_columns", data.columns},
                 {"set_run", data.run},
                 {"vector", units.vector},
                 {"threads", fmt::format("LANES * MEMBERS if LANES * MEMBERS > 32 else {}", small_block)}}};
}

bool fits(const Operator& p, const Units& units, SetWork work, const TeamShape& shape) {
  const std::int64_t values = (2 * work.reductions - 1) * units.sets * shape.lanes;
  return shape.width() <= 512 && shape.members * shape.splits < 2 * units.packets &&
         (shape.splits == 1 || (shape.width() > 32 && p.gpu.arch >= 90)) &&
         4 * values * (shape.threads() / 32 + shape.splits) <= 32768;
}

/// Moving the bytes and issuing the instructions hide each other in part, and the waits in a row add to both.
double team_clocks(const Operator& p, const Sets& data, const Units& units, SetWork work,
                   const TeamShape& shape) {
  const std::int64_t count = data.tuned_outer * units.columns, packet_bytes = units.vector * size_of(p.dtype);
  const std::int64_t items = ceil_div(units.packets, shape.members * shape.splits);
  const std::int64_t blocks = shape.splits * ceil_div(count, shape.threads() / shape.members);
  const double waves = real(p.gpu.waves(blocks, shape.splits));
  const bool holds = work.rewrites && items * units.vector <= most_held;
  const double reads = work.rewrites && !holds ? 2.2 : 1, passes = reads + (work.rewrites ? 1 : 0);

  // What one load of a warp takes from a stretch of memory.
  const std::int64_t along = std::min(shape.members, 32 / shape.lanes);
  const std::int64_t stretch = shape.lanes >= units.columns && along >= units.run ? shape.lanes * along
                               : along >= units.run                               ? shape.lanes * units.run
                                                                                  : along;
  const double waste = std::max(1.0, std::pow(128 / real(stretch * packet_bytes), 0.5));
  const double bytes = real(count) * real(units.packets * packet_bytes) * passes * waste;
  const double moving = std::max(p.gpu.l2_clocks_for_bytes(bytes), waves * bytes / real(blocks) / 48);

  const double steps = std::log2(real(along)) * 2 + (shape.width() > 32 ? 4 + real(shape.splits) : 0);
  const double instructions = 40 + real(items) * (6 + real(units.vector) * (work.rewrites ? 10 : 2)) +
                              real(work.reductions * units.sets) * (steps + 8);
  const double issuing = waves * real(std::max<std::int64_t>(shape.threads(), 128)) / 128 * instructions;

  const double turns =
      std::max(1.0, waves * real(shape.threads()) / (items * units.vector > 32 ? 768 : 1280));
  const double meeting = shape.splits > 1 ? 500 : shape.width() > 32 ? 120 : 0;
  const double waiting =
      600 * (holds ? 1 : reads * real(ceil_div(items, 8))) + instructions + real(work.reductions) * meeting;
  return std::max(moving, issuing) + std::min(moving, issuing) / 2 + turns * waiting;
}

}  // namespace

Family fast_team_family(const Operator& p, std::string name, std::string entry, const Sets& sets,
                        SetWork work) {
  const Sets data = sets.merged();
  const Units units(data, widest_vector(p.dtype, data));
  Ranking<TeamShape> ranking;
  for_each_combination(
      [&](std::int64_t lanes, std::int64_t members, std::int64_t splits) {
        const TeamShape shape = {lanes, members, splits};
        if (fits(p, units, work, shape))
          ranking.add(shape, team_clocks(p, data, units, work, shape),
                      units.columns == 1 ? Sizes{members, splits} : Sizes{lanes, splits});
      },
      up_to_covering({1, 2, 4, 8, 16, 32}, units.columns), Sizes{1, 2, 4, 8, 16, 32, 64, 128, 256, 512},
      Sizes{1, 2, 4, 8});

  Family family = family_of(std::move(name), data, units);
  Sizes lanes, members, splits;
  std::vector<std::string> rows;
  for (const TeamShape& shape :
       ranking.best({.most = 10, .most_of_a_kind = 2, .most_slowdown = 3, .leaders = 4})) {
    lanes.push_back(shape.lanes);
    members.push_back(shape.members);
    splits.push_back(shape.splits);
    rows.push_back(fmt::format("({}, {}, {})", shape.lanes, shape.members, shape.splits));
    if (family.start.size() < 4) family.start.push_back(shape.values());
  }
  family.params = {param("LANES", sorted_unique(lanes)), param("MEMBERS", sorted_unique(members)),
                   param("SPLITS", sorted_unique(splits))};
  family.constraints = {{fmt::format("(LANES, MEMBERS, SPLITS) in [{}]", fmt::join(rows, ", ")),
                         "the cost model expects the others to be slower"}};
  if (work.rewrites) {
    family.macros.emplace_back(
        "holds", fmt::format("ceil_div({}, MEMBERS * SPLITS) * vector <= {}", units.packets, most_held));
  }
  family.valid_when =
      small_aligned_buffers(fmt::format("{} * {}", data.outer, data.rows * data.columns * data.run));
  family.valid_when.push_back({"blocks < 2**31", "the blocks are numbered along the grid's x alone"});
  family.launches = {p.waiting_launch(std::move(entry))};
  family.launches.front().cluster = {"SPLITS"};
  return family;
}

Family portable_team_family(std::string entry, const Sets& sets) {
  const Sets data = sets.merged();
  const Units units(data, 1);
  const std::int64_t lanes = up_to_covering({1, 2, 4, 8}, data.run < 8 ? units.columns : 1).back();
  const std::int64_t members =
      up_to_covering({1, 2, 4, 8, 16, 32, 64, 128, 256, 512}, units.packets / 8).back();
  const TeamShape shape = {lanes, std::min(members, 512 / lanes), 1};

  Family family = family_of("portable", data, units);
  family.portable = shape.values();
  for (const auto& [name, value] : family.portable) family.params.push_back({name, {value}});
  family.launches = {{.entry = std::move(entry), .grid = folded_grid("blocks")}};
  return family;
}

}  // namespace tilesmith::plugin
