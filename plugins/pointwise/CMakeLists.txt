tilesmith_plugin(pointwise FAMILIES portable vector transpose interleave)
