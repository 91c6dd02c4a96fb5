#include "core/compile/cache.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "core/base/digest.hpp"
#include "core/base/error.hpp"
#include "core/base/files.hpp"
#include "core/base/shared_file.hpp"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;

// An entry is the digest of its format, key and body, then the body: a Compiled as CBOR. So a torn one is a
// miss. The format changes when a Compiled gains a field that checks rely on.
constexpr const char* kEntryFormat = "2";
constexpr std::size_t kDigestLength = 32;

/// This file has one byte for each block that the entries fill, so any number of processes can add to the
/// count by appending, and none has to list the folder. It is empty until they have been counted. It errs
/// where writers race, and each sweep puts that right.
constexpr const char* kTallyFile = ".tilesmith-cache-size";
constexpr std::uint64_t kDiskBlockBytes = 4096;

std::uint64_t disk_blocks(std::uint64_t bytes) {
  return (bytes + kDiskBlockBytes - 1) / kDiskBlockBytes;
}

std::uint64_t read_tally(const FileDescriptor& tally) {
  struct stat status {};
  return ::fstat(tally.get(), &status) == 0 ? status.st_size : 0;
}

bool is_hex(std::string_view text, std::size_t length) {
  return text.size() == length && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::vector<std::string> list_folder(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator item(folder, error), end; !error && item != end; item.increment(error))
    names.push_back(item->path().filename().string());
  return names;
}

struct CacheFile {
  std::string path;
  std::uint64_t bytes = 0;
  std::pair<std::int64_t, std::int64_t> last_used;

  /// Other tools name their files by digests too. This also knows the entries of earlier formats.
  bool is_entry() const {
    constexpr std::string_view kFirstField = "\146binary";  // In CBOR, after one byte that opens the map.
    std::string head(kDigestLength + 1 + kFirstField.size(), '\0');
    std::ifstream(path, std::ios::binary).read(head.data(), std::ssize(head));
    return is_hex(head.substr(0, kDigestLength), kDigestLength) && head.ends_with(kFirstField);
  }

  bool remove() const { return ::unlink(path.c_str()) == 0 || errno == ENOENT; }
};

/// The regular files that have the name and the place of an entry. No link in `folder` is followed.
std::vector<CacheFile> cache_files(const fs::path& folder) {
  std::vector<CacheFile> files;
  for (const std::string& shard : list_folder(folder)) {
    std::error_code ignored;
    if (!is_hex(shard, 2) || fs::is_symlink(folder / shard, ignored)) continue;
    for (const std::string& name : list_folder(folder / shard)) {
      if (!is_hex(name, kDigestLength) || !name.starts_with(shard)) continue;
      const std::string path = folder / shard / name;
      if (struct stat status{}; ::lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
        files.push_back({path,
                         static_cast<std::uint64_t>(status.st_size),
                         {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}});
      }
    }
  }
  return files;
}

/// Removes the oldest entries until a tenth of the cap is free, if they are over it. Gives the blocks left.
std::uint64_t evict_oldest(const fs::path& folder, std::uint64_t cap_blocks) {
  std::vector<CacheFile> files = cache_files(folder);
  std::uint64_t blocks = 0;
  for (const CacheFile& file : files) blocks += disk_blocks(file.bytes);
  if (blocks <= cap_blocks) return blocks;

  const std::uint64_t goal = cap_blocks - cap_blocks / 10;
  std::ranges::sort(files, {}, &CacheFile::last_used);
  for (const CacheFile& file : files) {
    if (blocks <= goal) break;
    if (!file.is_entry() || file.remove()) blocks -= disk_blocks(file.bytes);
  }
  return std::min(blocks,
                  goal);  // Another user's entries may have to stay, and must not cause endless sweeps.
}

}  // namespace

std::optional<Compiled> CompileCache::find(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  const std::optional<std::string> entry = read_file(path_of(key));
  if (!entry || entry->size() < kDigestLength) return std::nullopt;
  const std::string body = entry->substr(kDigestLength);
  if (!entry->starts_with(digest(kEntryFormat + key + body))) return std::nullopt;
  ::utimensat(AT_FDCWD, path_of(key).c_str(), nullptr, 0);  // Many file systems do not note reads.
  return Json::from_cbor(body).get<Compiled>();
}

void CompileCache::keep(const std::string& key, const Compiled& compiled) const {
  if (folder_.empty()) return;
  std::string body;
  Json::to_cbor(Json(compiled), body);
  const std::uint64_t blocks = disk_blocks(kDigestLength + body.size());
  if (blocks > cap_bytes_ / kDiskBlockBytes) return;
  std::error_code ignored;
  std::filesystem::create_directories(path_of(key).parent_path(), ignored);
  try {
    write_atomically(path_of(key), digest(kEntryFormat + key + body) + body, /*flush=*/false);
  } catch (const Error&) {
    return;  // The next run compiles it again.
  }
  const FileDescriptor tally = open_shared_file(folder_ / kTallyFile);
  if (read_tally(tally) > 0) write_all(tally.get(), std::string(blocks, '\0'));
}

void CompileCache::trim() const {
  if (folder_.empty()) return;
  const FileDescriptor tally = open_shared_file(folder_ / kTallyFile);
  const std::uint64_t cap_blocks = cap_bytes_ / kDiskBlockBytes;
  // Its first byte only says that the entries have been counted.
  const auto is_due = [&] { return read_tally(tally) == 0 || read_tally(tally) - 1 > cap_blocks; };
  if (tally.get() < 0 || !is_due() || !lock_file(tally, /*waits=*/false)) return;
  while (is_due()) {
    const std::uint64_t before = read_tally(tally), left = evict_oldest(folder_, cap_blocks);
    const std::uint64_t added = std::max(read_tally(tally), before) - before;
    if (::ftruncate(tally.get(), static_cast<off_t>(1 + left + added)) != 0) return;
  }
}

CompileCache::Usage CompileCache::usage() const {
  Usage usage;
  for (const CacheFile& file : cache_files(folder_)) {
    if (file.is_entry()) usage = {usage.entries + 1, usage.bytes + file.bytes};
  }
  return usage;
}

CompileCache::Usage CompileCache::clear() const {
  Usage removed;
  std::string failure;
  for (const CacheFile& file : cache_files(folder_)) {
    if (!file.is_entry()) continue;
    if (file.remove()) {
      removed = {removed.entries + 1, removed.bytes + file.bytes};
    } else {
      failure =
          fmt::format("cannot remove {}: {}; ask its owner to clear the cache", file.path, errno_text());
    }
  }
  if (!folder_.empty()) ::unlink((folder_ / kTallyFile).c_str());
  if (!failure.empty()) throw Error(failure);
  return removed;
}

}  // namespace tilesmith
