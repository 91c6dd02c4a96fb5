#include "core/trace/writer.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "core/support/error.hpp"
#include "core/support/mpi_launch.hpp"

namespace tilesmith::trace {

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

Writer::Writer(const std::filesystem::path& path, const std::string& program)
    : file_(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)), pending_(kHeader) {
  if (file_.get() < 0) throw Error("cannot make " + path.string() + ": " + errno_text());
  add_fact(fact::kHost, host_name());
  add_fact(fact::kProgram, program);
  add_fact(fact::kPid, "", ::getpid());
  if (const auto launch = detect_launch()) add_fact(fact::kRank, "", launch->rank);
}

TextId Writer::text(std::string_view text) {
  if (text.empty()) return 0;
  if (const auto known = texts_.find(text); known != texts_.end()) return known->second;
  add({.kind = Kind::text, .amount = text.size()});
  pending_ += text;
  return texts_.emplace(text, texts_.size() + 1).first->second;
}

void Writer::add(const Event& event) {
  pending_.append(reinterpret_cast<const char*>(&event), sizeof event);
}

void Writer::add_fact(const char* name, std::string_view note, std::uint64_t amount) {
  const std::uint64_t time = now();
  add({.kind = Kind::fact,
       .name = text(name),
       .note = text(note),
       .start = time,
       .end = time,
       .amount = amount});
}

bool Writer::flush() {
  // After a gap, no later event could be read.
  failed_ = failed_ || !write_all(file_.get(), pending_);
  pending_.clear();
  return !failed_;
}

}  // namespace tilesmith::trace
