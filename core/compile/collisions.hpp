#pragma once

#include "core/compile/program.hpp"

// A parameter is a macro, so it breaks any argument, field or variable of the same name. It can be a global
// constant instead, which those declarations hide as C++ has it.

namespace tilesmith {

/// The place, such as "k.cu(3)", of the first error in `log` whose line of source has each macro in it.
std::map<std::string, std::string> macros_at_errors(const Program& program, std::string_view log);

/// True if a constant of that name hides the parameter from a kernel that is launched, or from its callees.
bool is_fixed_by_kernel(const Program& program, const std::string& name);

/// True if the sources have what looks like a declaration of the name.
bool seems_declared(const Sources& sources, const std::string& name);

/// The declarations of Route::constants.
std::string constant_definitions(const Program& program, const Route& route);

/// The preprocessor cannot see a constant. This writes its value wherever an `#if` may read it.
void fill_conditions(FileMap& files, const Program& program, const Route& route);

}  // namespace tilesmith
