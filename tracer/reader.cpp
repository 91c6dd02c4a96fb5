#include "tracer/reader.hpp"

#include <algorithm>
#include <fstream>

#include "core/base/error.hpp"
#include "core/base/files.hpp"

namespace tilesmith::trace {
namespace {

const Event* find_fact(const File& file, std::string_view name) {
  const auto found =
      std::ranges::find_if(file.facts, [&](const Event& fact) { return file.texts[fact.name] == name; });
  return found == file.facts.end() ? nullptr : &*found;
}

/// Leaves it at its first event.
std::ifstream open_trace_file(const std::filesystem::path& path, bool may_be_gone) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream && !(may_be_gone && errno == ENOENT))
    throw InputError(path.string() + ": cannot read it: " + errno_text());
  std::string header(kHeader.size(), '\0');
  header.resize(stream.read(header.data(), std::ssize(header)).gcount());
  if (kHeader.starts_with(header)) return stream;  // Its process may have died at once.
  throw InputError(path.string() + (header.starts_with(kMagic)
                                        ? ": this trace has a newer format; use a newer tilesmith"
                                        : ": this is not a trace of tilesmith; move it away"));
}

}  // namespace

std::string File::note(std::string_view fact) const {
  const Event* found = find_fact(*this, fact);
  return found != nullptr ? texts[found->note] : "";
}

std::optional<std::uint64_t> File::amount(std::string_view fact) const {
  const Event* found = find_fact(*this, fact);
  return found != nullptr ? std::optional(found->amount) : std::nullopt;
}

File read_trace_file(const std::filesystem::path& path) {
  std::ifstream stream = open_trace_file(path, /*may_be_gone=*/false);
  const std::uintmax_t size = std::filesystem::file_size(path);
  File file{.path = path};
  file.events.reserve(size / sizeof(Event));
  for (Event event; stream.read(reinterpret_cast<char*>(&event), sizeof event);) {
    file.ended = false;
    if (event.kind == Kind::text) {
      if (event.amount == 0 || event.amount > size) break;
      std::string& text = file.texts.emplace_back(event.amount, '\0');
      stream.read(text.data(), std::ssize(text));
      continue;
    }
    if (event.kind > kLastKind) continue;
    if (std::max(event.name, event.note) >= file.texts.size() || event.end < event.start) break;
    if (event.start != 0) file.start = std::min(file.start, event.start);
    file.end = std::max(file.end, event.end);
    file.ended = event.kind == Kind::end;
    if (!file.ended) (event.kind == Kind::fact ? file.facts : file.events).push_back(event);
  }
  file.start = std::min(file.start, file.end);
  return file;
}

void require_trace_file(const std::filesystem::path& path) {
  open_trace_file(path, /*may_be_gone=*/true);
}

std::vector<std::filesystem::path> trace_files_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (entry.path().extension() == kExtension && entry.is_regular_file(ignored))
      files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace tilesmith::trace
