tilesmith_plugin(pool FAMILIES portable window global)
