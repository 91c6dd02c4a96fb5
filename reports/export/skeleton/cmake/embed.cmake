# Run as a script: writes into OUTPUT a function for each of BUNDLES, a path below the working folder, that gives its bytes.
# The assembler reads the files, since a compiler takes minutes over an array of many megabytes.
set(text "#include <string_view>\nnamespace @NAME@_detail {\n")
foreach(bundle IN LISTS BUNDLES)
  string(MAKE_C_IDENTIFIER ${bundle} function)
  set(start @NAME@_detail_start_${function})
  set(end @NAME@_detail_end_${function})
  string(REGEX REPLACE "[\\\"]" "\\\\\\0" path "${CMAKE_CURRENT_SOURCE_DIR}/${bundle}")
  file(SHA256 ${bundle} digest)  # Or a compiler's cache could take an old object for the new one.
  string(APPEND text "asm(R\"bundle(/* ${digest} */
  .pushsection .rodata
  .globl ${start}, ${end}
  .hidden ${start}, ${end}
  ${start}: .incbin \"${path}\"
  ${end}: .popsection)bundle\");
extern \"C\" [[gnu::visibility(\"hidden\")]] const char ${start}[], ${end}[];
std::string_view ${function}() { return {${start}, std::string_view::size_type(${end} - ${start})}; }\n")
endforeach()
file(WRITE ${OUTPUT} "${text}}\n")
