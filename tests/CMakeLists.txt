find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# Stands in for the GPU worker, so that the loop, the store and faults are tested without a GPU.
add_executable(test_worker support/test_worker.cpp)
tilesmith_target(test_worker)
target_link_libraries(test_worker PRIVATE tilesmith_core ${CMAKE_DL_LIBS})
add_dependencies(test_worker fake_driver)

# Stands in for the driver under an export.
add_library(fake_driver SHARED support/fake_driver.cpp)
tilesmith_target(fake_driver)
target_link_libraries(fake_driver PRIVATE tilesmith_cuda_headers)
set_target_properties(fake_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY fake_driver CXX_VISIBILITY_PRESET default)

# The real worker on a driver that runs kernels on the host, so that verification is tested without a GPU.
add_library(host_driver SHARED host_gpu/driver.cpp host_gpu/kernels.cpp)
add_executable(host_worker host_gpu/worker.cpp)
tilesmith_target(host_driver)
tilesmith_target(host_worker)
target_compile_options(host_driver PRIVATE -O2 -fno-strict-aliasing -Wno-unknown-pragmas)
target_link_libraries(host_driver PRIVATE tilesmith_cuda_headers ${CMAKE_DL_LIBS})
target_link_libraries(host_worker PRIVATE tilesmith_core ${CMAKE_DL_LIBS})
add_dependencies(host_worker host_driver)
set_target_properties(host_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY host_driver
  CXX_VISIBILITY_PRESET default UNITY_BUILD OFF)

# Programs to trace: one on a stand-in for CUPTI, and one that needs a GPU.
add_library(fake_cupti SHARED tracer/programs/fake_cupti.cpp)
add_library(old_cupti SHARED tracer/programs/fake_cupti.cpp)
target_compile_definitions(old_cupti PRIVATE CUPTI_12_4)
add_executable(scripted_program tracer/programs/scripted_program.cpp)
add_executable(known_calls tracer/programs/known_calls.cpp)
foreach(target IN ITEMS fake_cupti old_cupti scripted_program known_calls)
  tilesmith_target(${target})
  target_link_libraries(${target} PRIVATE tilesmith_cuda_headers ${CMAKE_DL_LIBS})
endforeach()
foreach(target IN ITEMS fake_cupti old_cupti)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME cupti SOVERSION ${CUDAToolkit_VERSION_MAJOR}
    LIBRARY_OUTPUT_DIRECTORY ${target} CXX_VISIBILITY_PRESET default)
endforeach()
set_target_properties(scripted_program PROPERTIES BUILD_RPATH "")  # Or it would find the real CUPTI first.
target_link_libraries(scripted_program PRIVATE fake_cupti)
target_link_libraries(known_calls PRIVATE CUDA::cudart_static)

# One program's calls to NVIDIA's libraries: on stand-ins, the same as a module to load late, and on the real ones.
add_library(cublas_and_cudnn SHARED tracer/programs/fake_libraries.cpp)
add_library(library_cases_code OBJECT tracer/programs/library_cases.cpp)
target_compile_options(library_cases_code PRIVATE -g1 -O0)
add_executable(faked_library_cases $<TARGET_OBJECTS:library_cases_code>)
add_library(library_cases_module MODULE $<TARGET_OBJECTS:library_cases_code>)
foreach(target IN ITEMS cublas_and_cudnn library_cases_code faked_library_cases library_cases_module)
  tilesmith_target(${target})
  target_link_libraries(${target} PRIVATE tilesmith_cuda_headers ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES BUILD_RPATH "" CXX_VISIBILITY_PRESET default)
endforeach()
target_compile_options(cublas_and_cudnn PRIVATE -O0)
target_link_libraries(cublas_and_cudnn PRIVATE fake_cupti)
target_link_libraries(faked_library_cases PRIVATE cublas_and_cudnn)
target_link_libraries(library_cases_module PRIVATE cublas_and_cudnn)
add_library(no_perf_events MODULE support/no_perf_events.c)
add_library(large_tls MODULE tracer/programs/large_tls.c)
add_dependencies(faked_library_cases library_cases_module no_perf_events large_tls)
if(TARGET CUDA::cublas AND TARGET CUDA::cublasLt AND CUDNN_LIBRARY)
  add_executable(library_cases $<TARGET_OBJECTS:library_cases_code>)
  tilesmith_target(library_cases)
  target_link_libraries(library_cases PRIVATE CUDA::cublas CUDA::cublasLt ${CUDNN_LIBRARY} CUDA::cudart_static)
  add_dependencies(faked_library_cases library_cases)
endif()

# Programs whose values are traced, on a GPU that is made of the host.
add_library(host_gpu SHARED tracer/programs/host_gpu.cpp)
add_executable(value_cases tracer/programs/value_cases.cu)
set_source_files_properties(tracer/programs/value_cases.cu PROPERTIES LANGUAGE CXX)
foreach(target IN ITEMS host_gpu value_cases)
  tilesmith_target(${target})
  target_link_libraries(${target} PRIVATE tilesmith_cuda_headers fake_cupti ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES BUILD_RPATH "" CXX_VISIBILITY_PRESET default UNITY_BUILD OFF)
endforeach()
set_target_properties(host_gpu PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY host_gpu)
set_target_properties(value_cases PROPERTIES ENABLE_EXPORTS ON)  # So that a kernel's address gives its name.
target_compile_options(value_cases PRIVATE -g -O1)
target_link_libraries(value_cases PRIVATE host_gpu)

# NVIDIA's libraries and NVTX meet our code as C, where UBSan would demand that the C++ types of a call match.
if(TILESMITH_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  foreach(target IN ITEMS fake_driver host_driver host_gpu fake_cupti old_cupti cublas_and_cudnn scripted_program)
    target_compile_options(${target} PRIVATE -fno-sanitize=function)
  endforeach()
endif()

if(TARGET tilesmith_onnx_library)
  add_executable(write_onnx models/write_onnx.cpp)
  tilesmith_target(write_onnx)
  target_link_libraries(write_onnx PRIVATE tilesmith_onnx_library)
endif()

# One source gives a third-party plugin in C, and the ways in which such a plugin can be unusable.
foreach(kind IN ITEMS good device abi_1_0 future_abi no_entry)
  add_library(test_plugin_${kind} MODULE support/test_plugin.c)
  target_link_libraries(test_plugin_${kind} PRIVATE tilesmith::plugin_api)
  target_compile_definitions(test_plugin_${kind} PRIVATE KIND_${kind})
  set_target_properties(test_plugin_${kind} PROPERTIES LIBRARY_OUTPUT_DIRECTORY plugins/${kind})
endforeach()

add_library(hide_libraries MODULE support/hide_libraries.c)
add_library(other_compiler MODULE support/other_compiler.c)
add_library(shallow_dlopen MODULE support/shallow_dlopen.c)
add_library(fake_nvml SHARED support/fake_nvml.c)
set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY fake_nvml)

add_library(test_strategy MODULE support/test_strategy.c)
target_link_libraries(test_strategy PRIVATE tilesmith::plugin_api)
set_target_properties(test_strategy PROPERTIES LIBRARY_OUTPUT_DIRECTORY strategy)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/tests/(support/(test_worker|fake_driver)|models/write_onnx|(reports/export/app|fuzz|host_gpu|tracer/programs)/[a-z_]+)[.]cpp$")
add_executable(tilesmith_tests ${sources})
tilesmith_target(tilesmith_tests)
target_compile_options(tilesmith_tests PRIVATE -O0)  # They spend their time in the libraries.
target_link_libraries(tilesmith_tests PRIVATE
  tilesmith::tilesmith tilesmith_tracing tilesmith_cuda_headers benchmark::benchmark GTest::gmock GTest::gtest_main
  rapidcheck)
get_property(plugins GLOBAL PROPERTY TILESMITH_PLUGINS)
add_dependencies(tilesmith_tests tilesmith test_worker host_worker test_plugin_good test_plugin_future_abi test_plugin_no_entry
  test_plugin_device test_plugin_abi_1_0
  test_strategy hide_libraries other_compiler shallow_dlopen fake_nvml scripted_program old_cupti known_calls value_cases fake_driver
  faked_library_cases ${plugins})
if(TARGET write_onnx)
  add_dependencies(tilesmith_tests write_onnx)
endif()

# These compile the reference kernels as host code, whose macros must not reach other tests.
file(GLOB host_kernels plugins/reference_test*.cpp)
set_source_files_properties(${host_kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# These load the real CUPTI, which needs help to run under ASan.
set(cupti_tests "*.CuptiKnows*:*KnowsCuptiNames:LoadedBytes.*")
if(TILESMITH_SANITIZE)
  set(cupti_environment ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:shallow_dlopen>)
  target_compile_definitions(tilesmith_tests PRIVATE TILESMITH_SANITIZE)
endif()
gtest_discover_tests(tilesmith_tests TEST_FILTER ${cupti_tests} NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTIES TIMEOUT 600 ${cupti_environment})

# Suites whose names begin with Gpu need one, and skip without it.
gtest_discover_tests(tilesmith_tests TEST_FILTER "-Gpu*:${cupti_tests}" NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTIES TIMEOUT 600)
gtest_discover_tests(tilesmith_tests TEST_FILTER "Gpu*" NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTIES LABELS gpu RUN_SERIAL ON TIMEOUT 7200)

add_test(NAME Exports.TheExampleAppsBuild
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/reports/export/build_apps.sh ${PROJECT_BINARY_DIR})

foreach(name IN ITEMS completion examples references schema)
  add_test(NAME Manual.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/docs/run.sh ${PROJECT_BINARY_DIR} test_${name})
  set_tests_properties(Manual.${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1200 ENVIRONMENT CXX=${CMAKE_CXX_COMPILER})
endforeach()

foreach(name IN ITEMS blocks fusions networks quantised sizes)
  add_test(NAME ImportsAgainstOnnx.${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/models/against_onnx/run.sh ${PROJECT_BINARY_DIR} test_${name})
  set_tests_properties(ImportsAgainstOnnx.${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endforeach()
add_test(NAME GpuImportsAgainstOnnx.networks
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/models/against_onnx/run.sh ${PROJECT_BINARY_DIR} test_gpu_networks)
set_tests_properties(GpuImportsAgainstOnnx.networks PROPERTIES
  LABELS gpu RUN_SERIAL ON SKIP_RETURN_CODE 77 SKIP_REGULAR_EXPRESSION "needs a GPU" TIMEOUT 1800)

foreach(name IN ITEMS api backend rules)
  add_test(NAME Python.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/python/run.sh ${PROJECT_BINARY_DIR} test_${name})
  set_tests_properties(Python.${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endforeach()
add_test(NAME GpuPython.backend COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/python/run.sh ${PROJECT_BINARY_DIR} test_gpu)
set_tests_properties(GpuPython.backend PROPERTIES
  LABELS gpu RUN_SERIAL ON SKIP_RETURN_CODE 77 SKIP_REGULAR_EXPRESSION "needs a GPU" TIMEOUT 1800)

add_subdirectory(package)
