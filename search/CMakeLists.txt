tilesmith_library(tilesmith_search EXCEPT cluster/mpi/module.cpp)
target_link_libraries(tilesmith_search PUBLIC tilesmith_core PRIVATE Boost::headers Eigen3::Eigen SQLite3::SQLite3)

# Only this module links MPI, and only a rank loads it.
if(MPI_C_FOUND)
  add_library(tilesmith_mpi MODULE cluster/mpi/module.cpp)
  tilesmith_target(tilesmith_mpi)
  target_compile_definitions(tilesmith_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(tilesmith_mpi PRIVATE MPI::MPI_C)
  set_target_properties(tilesmith_mpi PROPERTIES
    OUTPUT_NAME mpi PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${TILESMITH_LIB_DIR}/tilesmith)
endif()
