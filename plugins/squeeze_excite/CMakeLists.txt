tilesmith_plugin(squeeze_excite FAMILIES naive fused)
