# Run as a script: writes each of IMAGES, a path below the working folder, into OUTPUT as an array of bytes.
set(text "namespace @NAME@_detail {\n")
foreach(image IN LISTS IMAGES)
  string(MAKE_C_IDENTIFIER ${image} symbol)
  file(READ ${image} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${bytes})
  # The driver reads a cubin in place, and PTX up to a zero.
  string(APPEND text "alignas(64) extern const unsigned char ${symbol}[] = {${bytes}0};\n")
endforeach()
file(WRITE ${OUTPUT} "${text}}\n")
