#include "tracer/sampling/process_memory.hpp"

#include <elf.h>
#include <sys/uio.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace tilesmith::trace {

std::string read_memory(std::uint32_t pid, std::uint64_t address, std::size_t bytes) {
  std::string copy(bytes, '\0');
  const iovec here{copy.data(), bytes}, there{reinterpret_cast<void*>(address), bytes};
  copy.resize(std::max<ssize_t>(::process_vm_readv(static_cast<pid_t>(pid), &here, 1, &there, 1, 0), 0));
  return copy;
}

std::optional<std::uint64_t> load_bias(const record::Mapping& mapping, const std::string& file) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(file, ignored)) return std::nullopt;
  std::ifstream stream(file, std::ios::binary);
  const auto read = [&stream](auto& part) {
    return !!stream.read(reinterpret_cast<char*>(&part), sizeof part);
  };
  Elf64_Ehdr header{};
  if (!read(header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return std::nullopt;
  stream.seekg(static_cast<std::streamoff>(header.e_phoff));
  Elf64_Phdr part{};
  for (int i = 0; i < header.e_phnum && read(part); ++i) {
    const bool is_mapped = part.p_offset < mapping.offset + (mapping.end - mapping.start) &&
                           mapping.offset < part.p_offset + part.p_filesz;
    if (part.p_type == PT_LOAD && (part.p_flags & PF_X) != 0 && is_mapped)
      return mapping.start - mapping.offset - (part.p_vaddr - part.p_offset);
  }
  return std::nullopt;
}

}  // namespace tilesmith::trace
