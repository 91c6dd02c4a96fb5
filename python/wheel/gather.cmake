# Copies the programs of BUILD, with the libraries that a user's machine may lack, and points each at the others and
# at NVIDIA's wheels.
cmake_policy(VERSION 3.25)
set(to $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX})

file(GLOB modules ${BUILD}/lib/tilesmith/*.so ${BUILD}/lib/tilesmith/plugins/*.so)
list(FILTER modules EXCLUDE REGEX "/mpi[.]so$")  # It must match the cluster's own MPI.
set(programs ${BUILD}/bin/tilesmith ${BUILD}/libexec/tilesmith/tilesmith-worker)
set(library ${BUILD}/lib/libtilesmith.so)

execute_process(COMMAND ${PATCHELF} --print-needed ${library} OUTPUT_VARIABLE needed COMMAND_ERROR_IS_FATAL ANY)
if(NOT needed MATCHES "libnvrtc[.]so[.]13")
  message(FATAL_ERROR "The wheel uses NVIDIA's CUDA 13 wheels. Set CUDAToolkit_ROOT to a CUDA 13 toolkit.")
endif()
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} LIBRARIES ${library} MODULES ${modules}
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|stdc[+][+]|gcc_s|z|cuda|nvrtc)[.]so"
  RESOLVED_DEPENDENCIES_VAR dependencies)

# A wheel has no links, so `file` is copied under the name by which it is loaded.
function(gather file place)
  set(copy ${to}/${place})
  cmake_path(GET copy PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  execute_process(COMMAND strip --strip-unneeded -o ${copy} ${file} COMMAND_ERROR_IS_FATAL ANY)
  file(CHMOD ${copy} PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  file(RELATIVE_PATH top ${folder} ${to})
  set(nvidia $ORIGIN/${top}../../nvidia)
  execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
    ${PATCHELF} --force-rpath --set-rpath $ORIGIN/${top}lib/others:${nvidia}/cu13/lib:${nvidia}/cudnn/lib ${copy})
endfunction()

foreach(file IN LISTS programs library modules)
  file(RELATIVE_PATH place ${BUILD} ${file})
  gather(${file} ${place})
endforeach()
file(READ ${CMAKE_CURRENT_LIST_DIR}/licenses/README.md licensed)
foreach(file IN LISTS dependencies)
  cmake_path(GET file FILENAME name)
  string(REGEX MATCH "^[a-zA-Z0-9]+" stem ${name})
  if(NOT licensed MATCHES "`${stem}`")
    message(WARNING "Before you publish this wheel, add the licence of ${name} to python/wheel/licenses.")
  endif()
  gather(${file} lib/others/${name})
endforeach()
