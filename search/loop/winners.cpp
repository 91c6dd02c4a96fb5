#include "search/loop/winners.hpp"

#include <fmt/format.h>

#include "core/base/digest.hpp"
#include "core/base/files.hpp"
#include "core/base/serialize.hpp"
#include "search/loop/objective.hpp"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;

Recollection read_entry(const fs::path& file) try {
  constexpr std::size_t kMostBytes = 1 << 20;
  const auto entry = Json::parse(read_file(file, kMostBytes).value_or("")).get<Recollection>();
  return entry.time_us > 0 && !entry.candidates.empty() ? entry : Recollection();
} catch (const std::exception&) {
  return {};
}

}  // namespace

TILESMITH_JSON_FIELDS(Recollection, candidates, time_us, trials, search_s)

// A problem has a folder, with an entry for each version of its kernels and their space.
fs::path Winners::path_of(const Problem& problem) const {
  const DeviceInfo& gpu = source_.device;
  const std::string what = problem.layer ? problem.layer->plugin : problem.families.front().name;
  std::string asked = fmt::format("{}\n{} {}\n{}\n{}\n{}", gpu.name, gpu.sms, gpu.target, what, problem.sizes,
                                  name_of(settings_.cache));
  asked += objectives_text(settings_);

  std::string version = source_.compiler;
  for (const std::size_t place : problem.searched) {
    const Description& family = problem.families[place];
    version += family.definition + family.kernel.sources->digest;
    for (const Parameter& param : family.params) version += json_text(param.values);
  }
  return folder_ / digest(asked) / (digest(version) + ".json");
}

Recollection Winners::recall(const Problem& problem) const {
  if (folder_.empty() || settings_.fresh || problem.is_composite()) return {};
  const fs::path own = path_of(problem);
  Recollection best = read_entry(own);
  if (!best.candidates.empty()) return best;

  std::error_code error;
  for (fs::directory_iterator file(own.parent_path(), error); file != fs::directory_iterator();
       file.increment(error)) {
    const Recollection other = read_entry(file->path());
    if (!other.candidates.empty() && (best.candidates.empty() || other.time_us < best.time_us))
      best = {other.candidates, other.time_us};
  }
  return best;
}

void Winners::remember(const Problem& problem, Recollection found, bool supersedes) const {
  if (folder_.empty() || problem.is_composite()) return;
  const fs::path file = path_of(problem);
  if (Recollection old = supersedes ? Recollection() : read_entry(file); !old.candidates.empty()) {
    old.trials = found.trials = std::max(old.trials, found.trials);
    old.search_s = found.search_s = std::max(old.search_s, found.search_s);
    if (old.time_us < found.time_us) found = std::move(old);
  }
  std::error_code ignored;
  fs::create_directories(folder_, ignored);
  // Whoever may add a problem may then add a version of it.
  if (fs::create_directory(file.parent_path(), ignored))
    fs::permissions(file.parent_path(), fs::status(folder_, ignored).permissions(), ignored);
  try {
    write_atomically(file, json_text(found, 2) + '\n', /*flush=*/false);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next run searches again
  }
}

}  // namespace tilesmith
