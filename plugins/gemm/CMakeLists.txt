tilesmith_plugin(gemm
  SOURCES baseline.cpp block.cpp plugin.cpp problem.cpp
  FAMILIES naive tiled wmma wgmma)
