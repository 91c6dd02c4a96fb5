tilesmith_plugin(depthwise_norm FAMILIES naive fused)
