#pragma once

#include "core/compile/sources.hpp"

namespace tilesmith {

/// As `read_sources`, for relocatable code. If it uses a device function or variable that it only declares,
/// and exactly one `.cu` file beside it or beside that declaration defines it, that file is linked too.
Sources read_relocatable_sources(const std::filesystem::path& main,
                                 const std::vector<std::filesystem::path>& include_dirs,
                                 const std::vector<std::filesystem::path>& linked,
                                 const std::vector<std::string>& given_macros);

}  // namespace tilesmith
