tilesmith_plugin(patch_norm FAMILIES naive fused)
