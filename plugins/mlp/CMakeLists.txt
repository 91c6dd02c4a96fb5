tilesmith_plugin(mlp
  SOURCES baseline.cpp chain.cpp fused.cpp plugin.cpp problem.cpp wgmma_chain/tilings.cpp
  FAMILIES naive tiled wmma wmma_chain mma_chain wgmma_chain throughput latency)
