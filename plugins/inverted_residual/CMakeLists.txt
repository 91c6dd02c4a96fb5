tilesmith_plugin(inverted_residual FAMILIES naive strips fused gated_strips whole gated)
