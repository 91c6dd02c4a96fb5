tilesmith_plugin(mlp
  SOURCES baseline.cpp chain.cpp plugin.cpp problem.cpp
  FAMILIES naive tiled wmma wmma_chain mma_chain)
