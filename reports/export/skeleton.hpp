#pragma once

#include "core/compile/sources.hpp"

namespace tilesmith::exports {

/// The files of skeleton/, which every export has a copy of.
FileMap embedded_skeleton();

/// One of them for the library of this name, with each of `more` in place of its key.
std::string skeleton_file(const std::string& path, const std::string& library, FileMap more = {});

}  // namespace tilesmith::exports
