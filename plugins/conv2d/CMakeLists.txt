tilesmith_plugin(conv2d
  SOURCES baseline.cpp implicit_gemm.cpp plugin.cpp problem.cpp
  FAMILIES naive tiled implicit wmma)
