tilesmith_plugin(gemm FAMILIES naive tiled wmma mma split_k mma_split_k gemv skinny repacked swapped wgmma_split_k wgmma)
