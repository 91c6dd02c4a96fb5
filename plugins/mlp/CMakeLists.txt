tilesmith_plugin(mlp FAMILIES naive tiled wmma wmma_chain mma_chain wgmma_chain throughput latency)
