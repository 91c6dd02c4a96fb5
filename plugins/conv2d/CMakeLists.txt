tilesmith_plugin(conv2d FAMILIES naive tiled direct depthwise implicit wmma mma patch_mma patch_wgmma patch_sliding halo wgmma unfolded)
