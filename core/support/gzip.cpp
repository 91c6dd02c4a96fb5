#include "core/support/gzip.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <memory>
#include <vector>

#include "core/support/error.hpp"
#include "core/support/files.hpp"

namespace tilesmith {

std::string read_maybe_gzipped(const std::filesystem::path& file, std::size_t most_bytes) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> stream(gzopen(file.c_str(), "rbe"), gzclose);
  if (!stream) throw InputError(fmt::format("{}: cannot read it: {}", file.string(), errno_text()));
  std::string bytes;
  std::vector<char> chunk(std::size_t{1} << 16);
  for (int got = 0; (got = gzread(stream.get(), chunk.data(), chunk.size())) > 0;) {
    bytes.append(chunk.data(), got);
    if (bytes.size() > most_bytes)
      throw InputError(
          fmt::format("{}: it is over the limit of {} MiB; split it", file.string(), most_bytes >> 20));
  }
  int code = Z_OK;
  const char* cause = gzerror(stream.get(), &code);
  if (code != Z_OK) throw InputError(fmt::format("cannot read {}", cause));
  return bytes;
}

}  // namespace tilesmith
