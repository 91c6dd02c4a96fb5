#include "core/config/array_files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <numeric>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/lists.hpp"
#include "core/base/npy.hpp"
#include "core/kernel/reading/keys.hpp"
#include "core/kernel/scalar.hpp"

namespace tilesmith {
namespace {

/// Sides of 1 do not matter, and a flat buffer takes any shape. A transposed array does not fit.
bool fits(const NpyHeader& header, const Buffer& buffer) {
  std::vector<std::int64_t> theirs = header.shape, ours = buffer.shape;
  std::erase(theirs, 1);
  std::erase(ours, 1);
  return theirs == ours || (header.count() == buffer.count() && std::min(theirs.size(), ours.size()) == 1);
}

ArrayFile checked_file(const std::filesystem::path& path, const Buffer& buffer, bool is_expected) {
  const NpyHeader header = read_npy_header(path);
  if (!fits(header, buffer)) {
    throw InputError(fmt::format("{} has the shape [{}], but '{}' has [{}]; make them agree", path.string(),
                                 fmt::join(header.shape, ", "), buffer.name, fmt::join(buffer.shape, ", ")));
  }
  // Expected values keep their precision.
  const bool stays = is_expected && is_floating(buffer.type) && is_floating(header.type) &&
                     size_of(header.type) > size_of(buffer.type);
  if (!stays && header.type != buffer.type) read_npy(path, buffer.type);  // Finds values that do not fit.
  return {std::filesystem::absolute(path).string(), file_digest(path), stays ? header.type : buffer.type};
}

/// How many times as large the file's largest row is, in RMS, as the random values that it replaces.
double gain_of(const std::filesystem::path& path, const Buffer& buffer) {
  const std::string bytes = read_npy(path, DataType::f32);
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  if (std::ranges::any_of(values, [](float value) { return std::isnan(value); })) return NAN;
  const auto first_side = std::ranges::find_if(buffer.shape, [](std::int64_t side) { return side > 1; });
  const std::int64_t row =
      buffer.shape.end() - first_side < 2 ? buffer.count() : buffer.count() / *first_side;
  double most = 0;
  for (auto start = values.begin(); start != values.end(); start += row)
    most = std::max(most, std::inner_product(start, start + row, start, 0.0) / static_cast<double>(row));
  return std::sqrt(3 * most /
                   (buffer.low * buffer.low + buffer.low * buffer.high + buffer.high * buffer.high));
}

LayerFiles read_layer_files(const Field& files, const std::filesystem::path& folder, const Plan& shared) {
  std::vector<std::string> names;
  for (const Buffer& buffer : shared.buffers) {
    if (is_input(buffer.role)) names.push_back(buffer.name);
  }
  files.allow_only(names);
  ArrayFiles inputs;
  double gain = 1;
  for (const Field& field : files.members()) {
    const Buffer& buffer = *shared.find_buffer(field.key());
    const std::filesystem::path path = folder / field.as_string();
    inputs[buffer.name] = field.blame([&] { return checked_file(path, buffer, false); });
    // A sum's rounding errors grow with its factors. A bias is none of them.
    if (buffer.shape.size() > 1 && is_floating(buffer.type))
      gain *= field.blame([&] { return gain_of(path, buffer); });
  }
  if (!std::isfinite(gain)) files.fail("these arrays hold a NaN or an infinity");
  return {inputs, std::max(gain, 1.0)};
}

void copy_raw(const Field& field, const std::filesystem::path& folder, const Buffer& buffer,
              std::ostream& out) {
  const std::filesystem::path path = folder / field.as_string();
  std::error_code error;
  const std::uintmax_t bytes = std::filesystem::file_size(path, error);
  std::ifstream in(path, std::ios::binary);
  if (error || !in)
    field.fail(fmt::format("cannot read {}; paths are relative to the config", path.string()));
  if (std::cmp_not_equal(bytes, buffer.bytes())) {
    field.fail(fmt::format("{} has {} bytes, but '{}' has {}; make them agree", path.string(), bytes,
                           buffer.name, buffer.bytes()));
  }
  if (bytes > 0) out << in.rdbuf();
}

void generate(const Field& field, const Buffer& buffer, std::ostream& out) {
  constexpr std::int64_t kMostElements = 1 << 28;
  if (buffer.count() > kMostElements) field.fail("a generator makes at most 2^28 elements; use a file");
  Scope scope;
  scope.define_variable("i");
  const Formula formula(field, scope);
  const auto encode = [&](const Value& value) {
    return encode_scalar(
        buffer.type, value.is_float() && !is_floating(buffer.type) ? std::trunc(value.as_number()) : value);
  };
  for (std::int64_t i = 0; i < buffer.count(); ++i) {
    const std::uint64_t bits = formula.evaluate(std::array{Value(i)}, encode);
    out.write(reinterpret_cast<const char*>(&bits), size_of(buffer.type));
  }
}

}  // namespace

/// The array of a `{ raw = PATH }` or a `{ generator = EXPR }`, as a .npy file in memory. Other processes can
/// open it for as long as this lives.
class MadeArray {
 public:
  MadeArray(const Field& recipe, const std::filesystem::path& folder, const Buffer& buffer) {
    recipe.allow_only(keys_of("made_array"));
    if (recipe.members().size() != 1) recipe.fail("give either `raw` or `generator`");
    if (buffer.type < DataType::f32 && buffer.type != DataType::f16)
      recipe.fail("bf16 and e4m3 need a .npy file of float32");
    std::ofstream out(path(), std::ios::binary);
    out << format_npy_header(buffer.type, {buffer.count()});
    if (const auto raw = recipe.find("raw")) {
      copy_raw(*raw, folder, buffer, out);
    } else {
      generate(recipe.at("generator"), buffer, out);
    }
    if (!out.flush()) throw Error(fmt::format("cannot hold '{}' in memory: {}", buffer.name, errno_text()));
  }

  std::filesystem::path path() const { return fmt::format("/proc/{}/fd/{}", ::getpid(), file_.get()); }

 private:
  FileDescriptor file_{::memfd_create("array", MFD_CLOEXEC)};
};

void attach_layer_files(const Field& files, const std::filesystem::path& folder, Problem& problem) {
  const Plan shared{.buffers = problem.families.front().shared_buffers()};
  const auto tables =
      transformed(files.is_list() ? files.items() : std::vector{files},
                  [&](const Field& table) { return read_layer_files(table, folder, shared); });
  if (tables.empty()) files.fail("this list is empty; give it a table of files, or remove it");
  for (Description& family : problem.families) tables.front().apply_to(family);
  problem.further_files.assign(tables.begin() + 1, tables.end());
}

void attach_array_files(const Field& table, const std::filesystem::path& folder, Problem& problem) {
  Description& description = problem.families.front();
  if (description.space_only) return;
  const Plan shared{.buffers = description.shared_buffers()};
  for (const Field& arg : table.items_of("args")) {
    for (const auto& [key, files] :
         {std::pair("file", &description.inputs), std::pair("expected", &description.expected)}) {
      const auto field = arg.find(key);
      if (!field) continue;
      const Buffer& buffer = *shared.find_buffer(arg.at("name").as_string());
      const std::filesystem::path path =
          field->is_table()
              ? problem.made_arrays.emplace_back(std::make_shared<MadeArray>(*field, folder, buffer))->path()
              : folder / field->as_string();
      const bool is_expected = files == &description.expected;
      (*files)[buffer.name] = field->blame([&] { return checked_file(path, buffer, is_expected); });
    }
  }
}

}  // namespace tilesmith
