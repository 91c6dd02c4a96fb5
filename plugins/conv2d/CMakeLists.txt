tilesmith_plugin(conv2d
  SOURCES baseline.cpp implicit_gemm.cpp plugin.cpp problem.cpp halo/starts.cpp patch/family.cpp patch/starts.cpp
    then_pool/families.cpp
  FAMILIES naive tiled direct depthwise implicit wmma mma patch_mma patch_wgmma halo)
