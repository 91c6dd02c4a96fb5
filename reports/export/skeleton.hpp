#pragma once

#include "core/compile/sources.hpp"

namespace tilesmith::exports {

/// What exports have a copy of: the files of skeleton/, and those of core/runtime/ in `src/`.
const FileMap& skeleton();

/// One of them for the library of this name, with each of `more` in place of its key.
std::string skeleton_file(const std::string& path, const std::string& library, FileMap more = {});

}  // namespace tilesmith::exports
