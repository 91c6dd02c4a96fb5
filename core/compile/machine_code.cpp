#include "core/compile/machine_code.hpp"

#include <elf.h>

#include <cstring>
#include <string>

namespace tilesmith {
namespace {

/// Empty unless all of it is there.
std::span<const std::uint8_t> part_of(std::span<const std::uint8_t> bytes, std::size_t offset,
                                      std::size_t size) {
  return offset <= bytes.size() && size <= bytes.size() - offset ? bytes.subspan(offset, size)
                                                                 : bytes.first(0);
}

/// Zero unless all of it is there.
template <class T>
T stored_at(std::span<const std::uint8_t> bytes, std::size_t offset) {
  T value{};
  if (const auto part = part_of(bytes, offset, sizeof value); !part.empty())
    std::memcpy(&value, part.data(), sizeof value);
  return value;
}

}  // namespace

std::span<const std::uint8_t> machine_code(std::span<const std::uint8_t> cubin, std::string_view symbol) {
  const auto header = stored_at<Elf64_Ehdr>(cubin, 0);
  const auto section = [&](std::size_t place) {
    return stored_at<Elf64_Shdr>(cubin, header.e_shoff + place * header.e_shentsize);
  };
  const std::string wanted = ".text." + std::string(symbol) + '\0';
  const std::size_t names = section(header.e_shstrndx).sh_offset;
  for (std::size_t place = 0; place < header.e_shnum; ++place) {
    const Elf64_Shdr found = section(place);
    const auto name = part_of(cubin, names + found.sh_name, wanted.size());
    if (std::string(name.begin(), name.end()) == wanted)
      return part_of(cubin, found.sh_offset, found.sh_size);
  }
  return {};
}

// NVIDIA does not document the encoding. A test checks this opcode on each architecture.
bool is_exit(std::span<const std::uint8_t> code, std::uint32_t offset) {
  return (stored_at<std::uint16_t>(code, offset) & 0xFFFU) == 0x94D;
}

}  // namespace tilesmith
