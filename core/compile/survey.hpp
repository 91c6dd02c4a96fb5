#pragma once

#include <string_view>

#include "core/compile/program.hpp"

namespace tilesmith {

/// Adds to `binary` what its PTX shows of each kernel: the variables that it uses, and how it must be
/// launched. Only code that the kernel can reach counts.
///
/// Each of `texture_reads` is an opcode, which may also be a surface's. If the code shows how many of a
/// texel's components it needs, a slash and that number follow, as in "tex.2d.v4.f32.f32/3".
void survey_code(const Program& program, std::string_view ptx, Binary& binary);

}  // namespace tilesmith
