#include "search/store/store.hpp"

#include "core/base/text.hpp"

#include <fmt/format.h>

#include "core/base/digest.hpp"
#include "core/base/lists.hpp"
#include "core/base/shared_file.hpp"
#include "core/kernel/reader.hpp"
#include "core/kernel/reading/document.hpp"

namespace tilesmith {
namespace {

constexpr std::int64_t kApplicationId = 0x54534D54;  // "TSMT"

constexpr const char* kSchema = R"(
CREATE TABLE trials (
  id INTEGER PRIMARY KEY, problem TEXT NOT NULL, key TEXT NOT NULL, is_current INTEGER NOT NULL,
  family TEXT NOT NULL, params TEXT NOT NULL, status TEXT NOT NULL, message TEXT NOT NULL, time_us REAL,
  samples_us TEXT NOT NULL, metrics TEXT NOT NULL, compile_s REAL NOT NULL, search_s REAL NOT NULL,
  timeout_s REAL NOT NULL, reference TEXT NOT NULL, UNIQUE (problem, key));
CREATE TABLE problems (position INTEGER PRIMARY KEY, problem TEXT NOT NULL, fingerprint TEXT NOT NULL);
CREATE TABLE results (problem TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, result TEXT NOT NULL);
CREATE TABLE descriptions (
  problem TEXT NOT NULL, family TEXT NOT NULL, size INTEGER NOT NULL, description TEXT NOT NULL,
  sources TEXT NOT NULL, reference_sources TEXT NOT NULL, PRIMARY KEY (problem, family));
CREATE TABLE sources (digest TEXT PRIMARY KEY, sources TEXT NOT NULL);
CREATE TABLE binaries (key TEXT PRIMARY KEY, names TEXT NOT NULL, cubin BLOB);
)";

FileDescriptor claim_folder(const std::filesystem::path& folder, Store::Access access) {
  if (access == Store::Access::read) {
    if (std::filesystem::exists(folder / "trials.db")) return FileDescriptor();
    throw InputError(folder.string() +
                     ": there is no trials.db here; name the --out folder of `tilesmith tune`");
  }
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    throw InputError(fmt::format("{}: cannot make this folder: {}", folder.string(), error.message()));
  if (const auto arrays = folder / "arrays"; exists(symlink_status(arrays)) && !is_directory(arrays))
    throw InputError(arrays.string() + " is in the way, and it is not a folder; move it, or write elsewhere");
  std::optional<FileDescriptor> lock = lock_folder(folder, /*waits=*/false);
  if (!lock)
    throw Error(folder.string() + ": another run is writing here; wait for it, or use another --out");
  return *std::move(lock);
}

template <class T>
T parse_stored(const std::string& text) {
  const auto damaged = [](const std::exception& error) {
    return InputError(fmt::format("trials.db is damaged ({}); move it away, or use another --out",
                                  shorten(printable(error.what()), 200)));
  };
  try {
    return Json::parse(text).get<T>();
  } catch (const Json::exception& error) {
    throw damaged(error);
  } catch (const Error& error) {
    throw damaged(error);
  }
}

}  // namespace

Store::Store(const std::filesystem::path& folder, Access access)
    : folder_(folder),
      lock_(claim_folder(folder, access)),
      database_(folder / "trials.db", access == Access::write) {
  const std::string file = (folder / "trials.db").string();
  if (database_.integer("SELECT count(*) FROM sqlite_master") == 0) {
    if (access == Access::read)
      throw InputError(file + ": this run stopped before its first trial; resume it with `tilesmith tune`");
    database_.transaction([this] {
      database_.script(fmt::format("{} PRAGMA application_id = {}; PRAGMA user_version = {};", kSchema,
                                   kApplicationId, kFormat));
    });
  }
  if (database_.integer("PRAGMA application_id") != kApplicationId) {
    throw InputError(file + ": this is not a tilesmith store; move it away, or use another folder");
  }
  if (const std::int64_t format = database_.integer("PRAGMA user_version"); format > kFormat) {
    throw InputError(fmt::format("{}: its format is {}, and this tilesmith reads up to {}; use a newer one",
                                 file, format, kFormat));
  }
  if (access == Access::read) return;
  database_.use_rollback_journal();
  keeps_journal_ = true;
}

Store::~Store() {
  // A finished store is a single file.
  try {
    if (keeps_journal_) settled()->script("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE;");
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the journal holds nothing, and may stay
  }
}

Store::Settled Store::settled() const {
  std::unique_lock lock(mutex_);
  commits_.settle();
  return {std::move(lock), database_};
}

void Store::save_trial(const std::string& problem, const Trial& trial) {
  const std::optional<double> time = value_of(trial.metrics, kTimeMetric);
  const std::lock_guard lock(mutex_);
  commits_.push(
      R"(INSERT INTO trials (problem, key, is_current, family, params, status, message, time_us, samples_us,
                             metrics, compile_s, search_s, timeout_s, reference)
         VALUES (?1, ?2, 1, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)
         ON CONFLICT (problem, key) DO UPDATE SET is_current = 1, status = ?5, message = ?6, time_us = ?7,
           samples_us = ?8, metrics = ?9, compile_s = ?10, search_s = ?11, timeout_s = ?12, reference = ?13)",
      {problem, trial.key, trial.candidate.family, json_text(trial.candidate.params()), name_of(trial.status),
       trial.message, time ? Database::Cell(*time) : nullptr, json_text(trial.samples_us),
       json_text(trial.metrics), trial.compile_s, trial.search_s, trial.timeout_s, trial.reference});
}

std::vector<Trial> Store::trials(const std::string& problem, bool only_current) const {
  std::vector<Trial> found;
  settled()->run(
      R"(SELECT key, family, params, status, message, samples_us, metrics, compile_s, search_s, timeout_s,
                reference
         FROM trials WHERE problem = ? AND is_current >= ? ORDER BY id)",
      {problem, std::int64_t{only_current ? 1 : 0}}, [&found](const Database::Row& row) {
        found.push_back({.key = row.text(0),
                         .candidate = make_candidate(row.text(1), parse_stored<Json>(row.text(2))),
                         .status = parse_stored<Status>(json_text(row.text(3))),
                         .message = row.text(4),
                         .samples_us = parse_stored<std::vector<double>>(row.text(5)),
                         .metrics = parse_stored<Metrics>(row.text(6)),
                         .compile_s = row.real(7),
                         .search_s = row.real(8),
                         .timeout_s = row.real(9),
                         .reference = row.text(10)});
      });
  return found;
}

std::set<std::string> Store::verified_families(const std::string& problem) const {
  std::set<std::string> families;
  settled()->run("SELECT DISTINCT family FROM trials WHERE problem = ? AND status IN (?, ?)",
                 {problem, name_of(Status::ok), name_of(Status::rejected)},
                 [&families](const Database::Row& row) { families.insert(row.text(0)); });
  return families;
}

void Store::set_current_trials(const std::string& problem, const std::vector<std::string>& keys,
                               const Origin& origin) {
  settled()->transaction([&] {
    // Format 1 has this table only once a search has begun.
    settled()->script("CREATE TABLE IF NOT EXISTS origins (problem TEXT PRIMARY KEY, origin TEXT NOT NULL)");
    settled()->run("UPDATE trials SET is_current = 0 WHERE problem = ?", {problem});
    for (const std::string& key : keys) {
      settled()->run("UPDATE trials SET is_current = 1 WHERE problem = ? AND key = ?", {problem, key});
    }
    settled()->run("REPLACE INTO origins VALUES (?, ?)", {problem, json_text(origin)});
  });
}

double Store::search_seconds(const std::string& problem) const {
  double seconds = 0;
  settled()->run("SELECT total(search_s) FROM trials WHERE problem = ? AND is_current", {problem},
                 [&seconds](const Database::Row& row) { seconds = row.real(0); });
  return seconds;
}

std::optional<Origin> Store::find_origin(const std::string& problem) const {
  std::optional<Origin> origin;
  if (settled()->integer("SELECT count(*) FROM sqlite_master WHERE name = 'origins'") == 0) return origin;
  settled()->run("SELECT origin FROM origins WHERE problem = ?", {problem},
                 [&origin](const Database::Row& row) { origin = parse_stored<Origin>(row.text(0)); });
  return origin;
}

void Store::save_result(const Problem& problem, const ProblemResult& result,
                        const std::map<std::string, Binary>& binaries) {
  const Settled database = settled();
  result.workload.value_or(Workload{}).for_each_file([this](const ArrayFile& file) {
    keep_array(file, ".npy");
  });
  if (result.timeline && result.network->file) keep_array(*result.network->file, ".safetensors");
  database->transaction([&] {
    settled()->run("REPLACE INTO results VALUES (?, ?, ?)",
                   {result.name, result.fingerprint, json_text(result)});
    settled()->run("DELETE FROM descriptions WHERE problem = ?", {problem.name});
    for (const Description& family : problem.families) {
      settled()->run("INSERT INTO descriptions VALUES (?, ?, ?, ?, ?, ?)",
                     {problem.name, family.name, family.size, family.definition,
                      family.kernel.sources->digest, family.reference.sources->digest});
      for (const auto& sources : {family.kernel.sources, family.reference.sources}) {
        settled()->run("INSERT OR IGNORE INTO sources VALUES (?, ?)", {sources->digest, json_text(*sources)});
      }
    }
    for (const auto& [key, binary] : binaries) {
      Json names = binary;
      names.erase("cubin");
      settled()->run("INSERT OR IGNORE INTO binaries VALUES (?, ?, ?)",
                     {key, json_text(names), std::span<const std::uint8_t>(binary.cubin)});
    }
  });
}

std::optional<ProblemResult> Store::find_result(const std::string& problem) const {
  std::optional<ProblemResult> result;
  settled()->run("SELECT result FROM results WHERE problem = ?", {problem},
                 [&result](const Database::Row& row) { result = parse_stored<ProblemResult>(row.text(0)); });
  return result;
}

std::vector<std::pair<std::string, std::string>> Store::tuned_sizes() const {
  std::vector<std::pair<std::string, std::string>> all;
  settled()->run("SELECT problem, result FROM results ORDER BY problem", {},
                 [&all](const Database::Row& row) {
                   all.emplace_back(row.text(0), parse_stored<ProblemResult>(row.text(1)).sizes);
                 });
  return all;
}

Binary Store::binary(const std::string& key) const {
  std::optional<Binary> found;
  settled()->run("SELECT names, cubin FROM binaries WHERE key = ?", {key},
                 [&found](const Database::Row& row) {
                   const std::string cubin = row.text(1);
                   found = parse_stored<Binary>(row.text(0));
                   found->cubin.assign(cubin.begin(), cubin.end());
                 });
  if (!found) throw InputError("trials.db lacks a finalist's binary; tune again into another folder");
  return *std::move(found);
}

std::filesystem::path Store::array_path(const ArrayFile& file, const char* extension) const {
  return std::filesystem::absolute(folder_) / "arrays" / (file.digest + extension);
}

void Store::keep_array(const ArrayFile& file, const char* extension) const {
  namespace fs = std::filesystem;
  const fs::path kept = array_path(file, extension);
  if (fs::exists(kept)) return;
  fs::create_directories(kept.parent_path());
  PendingFile copy(kept);
  fs::copy_file(file.path, copy.temporary(), fs::copy_options::overwrite_existing);
  copy.close(/*flush=*/true);
  // A copy under the wrong digest would stay for ever, as it is never made again.
  if (file_digest(copy.temporary()) != file.digest)
    throw Error(file.path + " changed during the search; put it back, or tune again");
  copy.commit();
}

Workload Store::workload(const ProblemResult& result) const {
  Workload workload = *result.workload;
  workload.for_each_file([this](ArrayFile& file) { file.path = array_path(file, ".npy").string(); });
  return workload;
}

std::optional<std::filesystem::path> Store::weights_file(const ProblemResult& network) const {
  if (!network.network->file) return std::nullopt;
  return array_path(*network.network->file, ".safetensors");
}

// Most families share their sources with many others.
std::shared_ptr<const Sources> Store::sources(const std::string& key) const {
  const Settled database = settled();
  std::shared_ptr<const Sources>& known = sources_[key];
  if (known) return known;
  database->run("SELECT sources FROM sources WHERE digest = ?", {key}, [&known](const Database::Row& row) {
    known = std::make_shared<const Sources>(parse_stored<Sources>(row.text(0)));
  });
  if (!known) throw InputError("trials.db lacks a kernel's sources; tune again into another folder");
  return known;
}

std::vector<Description> Store::descriptions(const ProblemResult& result) const {
  std::vector<Description> families;
  settled()->run(
      "SELECT description, size, sources, reference_sources FROM descriptions WHERE problem = ? ORDER BY "
      "rowid",
      {result.name}, [&](const Database::Row& row) {
        Document document{"trials.db", parse_stored<Json>(row.text(0)), {}};
        const Field table(document);
        if (!table.items_of("dynamic").empty()) {  // The table may list several sizes.
          const auto names = transformed(table.members_of("problem"), &Field::key);
          document.root["problem"][table.at("dynamic").items().front().as_choice(names)] =
              parse_stored<Json>(row.text(1));
        }
        int column = 2;  // The kernel's sources are asked for first.
        const SourceFinder stored = [&](const SourceRequest& /*request*/) {
          return sources(row.text(column++));
        };
        families.push_back(read_description(Field(document), result.device, stored, {}));
      });
  return families;
}

void Store::set_current_problems(const std::vector<std::pair<std::string, std::string>>& fingerprints) {
  settled()->transaction([&] {
    settled()->run("DELETE FROM problems");
    for (const auto& [name, fingerprint] : fingerprints) {
      settled()->run("INSERT INTO problems (problem, fingerprint) VALUES (?, ?)", {name, fingerprint});
    }
  });
}

std::vector<std::string> Store::current_problems() const {
  std::vector<std::string> names;
  settled()->run("SELECT problem FROM problems ORDER BY position", {},
                 [&names](const Database::Row& row) { names.push_back(row.text(0)); });
  return names;
}

bool Store::holds_measurements() const {
  return settled()->integer("SELECT count(*) FROM trials WHERE reference != ''") > 0;
}

std::vector<ProblemResult> Store::current_results() const {
  std::vector<ProblemResult> results;
  settled()->run(
      "SELECT result FROM problems JOIN results USING (problem, fingerprint) ORDER BY position", {},
      [&results](const Database::Row& row) { results.push_back(parse_stored<ProblemResult>(row.text(0))); });
  // Parts come first, so a pipeline goes with its outdated network.
  for (auto result = results.begin(); result != results.end();)
    result = result->layers_key == result->key_of_parts(results) ? result + 1 : results.erase(result);
  return results;
}

}  // namespace tilesmith
