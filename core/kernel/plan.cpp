#include "core/kernel/plan.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/base/lists.hpp"
#include "core/base/serialize.hpp"

namespace tilesmith {

TILESMITH_JSON_ENUM(Role)
TILESMITH_JSON_ENUM(Fill)
TILESMITH_JSON_ENUM(CacheMode)
TILESMITH_JSON_ENUM(Combine)
TILESMITH_JSON_ENUM(AddressMode)
TILESMITH_JSON_FIELDS(Combination, how, shape)
TILESMITH_JSON_FIELDS(Buffer, name, type, role, shape, fill, low, high, density, weights, constant,
                      combination)
TILESMITH_JSON_FIELDS(TensorMap, shape, box, swizzle, tf32, steps)
TILESMITH_JSON_FIELDS(Texture, channels, address, interpolates, normalized_coordinates, normalized_values,
                      layered, array)
TILESMITH_JSON_FIELDS(Indirection, buffers, by_rows, texture)
TILESMITH_JSON_FIELDS(LaunchArgument, name, type, bits, map, fields, via)
TILESMITH_JSON_FIELDS(Plan, buffers, prepare, launches)
TILESMITH_JSON_FIELDS(Tolerance, rtol, atol, rms_share)
TILESMITH_JSON_FIELDS(Filling, low, high, density, balanced, diagonals, seed)
TILESMITH_JSON_FIELDS(InputSet, name, buffers, scalars, exact)
TILESMITH_JSON_FIELDS(ArrayFile, path, digest, type)
TILESMITH_JSON_FIELDS(Workload, buffers, reference, inputs, expected, tolerances, exact, cache)

// A trial's key holds this text, so what most launches lack is left out.
void to_json(Json& json, const Launch& self) {
  json = Json::object();
  NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(TILESMITH_WRITE_FIELD, entry, grid, block, cluster, shared_memory,
                                           args, overlap, device_launches))
  if (self.cooperative) json["cooperative"] = true;
  if (self.cap_grid) json["cap_grid"] = true;
}

void from_json(const Json& json, Launch& self){
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(TILESMITH_READ_FIELD, entry, grid, block, cluster, shared_memory,
                                             args, overlap, device_launches, cooperative, cap_grid))}

Buffer Buffer::combined() const {
  if (!combination) return *this;
  // A sum may not fit the type of its parts.
  const DataType wide = is_floating(type) ? DataType::f64 : type == DataType::u64 ? type : DataType::i64;
  return {.name = name,
          .type = combination->how == Combine::sum ? wide : type,
          .role = Role::out,
          .shape = combination->shape};
}

std::int64_t Buffer::count() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

std::vector<std::int64_t> LaunchArgument::layout() const {
  std::vector<std::int64_t> offsets;
  std::int64_t end = 0, widest = 1;
  for (const LaunchArgument& field : fields) {
    end = offsets.emplace_back(round_up(end, field.bytes())) + field.bytes();
    widest = std::max(widest, field.bytes());
  }
  offsets.push_back(round_up(end, widest));
  return offsets;
}

std::vector<const Launch*> Plan::all_launches() const {
  std::vector<const Launch*> all;
  all.reserve(prepare.size() + launches.size());
  for (const Launch& launch : prepare) all.push_back(&launch);
  for (const Launch& launch : launches) all.push_back(&launch);
  return all;
}

const Buffer* Plan::find_buffer(const std::string& name) const {
  return find_in(buffers, name, &Buffer::name);
}

double Workload::device_bytes() const {
  double total = 0;
  for (const Buffer& buffer : buffers) total += static_cast<double>(buffer.bytes());
  for (const Buffer& buffer : reference.buffers) {
    const int copies = is_scratch(buffer.role) ? 1 : (exact ? 2 : 1) * (buffer.role == Role::inout ? 2 : 1);
    total += copies * static_cast<double>(buffer.bytes());
  }
  return total;
}

}  // namespace tilesmith
