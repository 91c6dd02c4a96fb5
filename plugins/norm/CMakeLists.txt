tilesmith_plugin(norm FAMILIES portable team)
