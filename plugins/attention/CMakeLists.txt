tilesmith_plugin(attention FAMILIES portable mma wgmma decode decode_cluster)
