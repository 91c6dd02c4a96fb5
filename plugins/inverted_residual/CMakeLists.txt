tilesmith_plugin(inverted_residual FAMILIES naive fused gated)
