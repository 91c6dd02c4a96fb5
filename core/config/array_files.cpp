#include "core/config/array_files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/arrays/npy.hpp"
#include "core/config/made_array.hpp"
#include "core/support/digest.hpp"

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

}  // namespace

void attach_array_files(const Field& table, const std::filesystem::path& folder, Problem& problem) {
  Description& description = problem.families.front();
  if (description.space_only) return;
  const Plan shared{.buffers =
                        description.kernel.shared_buffers(description.variables(description.first_values()))};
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
