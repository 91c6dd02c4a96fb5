tilesmith_plugin(linear_pair FAMILIES naive streamed)
