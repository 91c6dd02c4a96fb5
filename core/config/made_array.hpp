#pragma once

#include <filesystem>

#include "core/config/field.hpp"
#include "core/description/plan.hpp"
#include "core/support/files.hpp"

namespace tilesmith {

/// The array of a `{ raw = PATH }` or a `{ generator = EXPR }`, as a .npy file in memory. Other processes can
/// open it for as long as this lives.
class MadeArray {
 public:
  MadeArray(const Field& recipe, const std::filesystem::path& folder, const Buffer& buffer);

  std::filesystem::path path() const;

 private:
  FileDescriptor file_;
};

}  // namespace tilesmith
