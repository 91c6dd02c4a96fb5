#pragma once

#include <string_view>

#include "core/compile/program.hpp"

namespace tilesmith {

/// What to tell the user of a failed compile's log: its first errors, in terms of their own files and config.
std::string explain_failure(const Program& program, std::string_view log);

/// The line of the log's first error.
std::string first_error(std::string_view log);

/// "file(line)" if the first error is an `#error` of the source's own, whichever compiler met it. Else empty.
std::string error_directive_place(std::string_view log);

/// True if the first error is no fault of the way that it was compiled, as with a failed `static_assert`.
bool is_final(const Program& program, std::string_view log);

/// The header that nvcc stopped at because it cannot find it, if any.
std::string lacked_header(std::string_view log);

/// A line to add to an error if some header was left out that device code might need. Else it is empty.
std::string absent_headers_note(const Program& program);

/// The warnings of a compile that succeeded, one line each and without repeats. Those of ptxas, which are
/// about speed, come first.
std::vector<std::string> warnings_in(const Program& program, const Binary& binary, std::string_view log);

/// What to tell the user of a function or a variable that is used, and that no file defines.
std::string explain_undefined(const std::string& name);

}  // namespace tilesmith
