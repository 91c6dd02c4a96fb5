tilesmith_plugin(mlp FAMILIES naive tiled wmma mma wmma_chain mma_chain wgmma_chain throughput latency)
