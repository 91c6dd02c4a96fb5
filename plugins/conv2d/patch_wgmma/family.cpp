#include "plugins/conv2d/patch/family.hpp"

namespace tilesmith::plugin::conv2d {

std::optional<Family> patch_wgmma_family(const Problem& problem) {
  return patch::describe(problem, patch::Instruction::wgmma);
}

}  // namespace tilesmith::plugin::conv2d
