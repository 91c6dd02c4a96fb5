tilesmith_plugin(gemm
  SOURCES baseline.cpp block.cpp hopper/family.cpp launches.cpp plugin.cpp problem.cpp
  FAMILIES naive tiled wmma mma split_k gemv skinny repacked wgmma_split_k wgmma)
