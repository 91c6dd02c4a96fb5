# Run as a script by tilesmith_embed: writes FILES into OUTPUT as C++ string literals.
set(entries "")
foreach(file IN LISTS FILES)
  file(RELATIVE_PATH name ${BASE} ${file})
  file(READ ${file} text)
  string(APPEND entries "    {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()

string(REGEX MATCH "^(.*)::([^:]+)$" _ ${FUNCTION})
file(WRITE ${OUTPUT} "// Generated from the kernel sources. Do not edit.
#include <map>
#include <string>

namespace ${CMAKE_MATCH_1} {
std::map<std::string, std::string> ${CMAKE_MATCH_2}() {
  return {
${entries}  };
}
}
")
