tilesmith_plugin(attention FAMILIES portable)
