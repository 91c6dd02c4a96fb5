tilesmith_plugin(norm_linear FAMILIES naive skinny wgmma folded)
