tilesmith_library(tilesmith_search)
target_link_libraries(tilesmith_search PUBLIC tilesmith_core PRIVATE Boost::headers Eigen3::Eigen SQLite3::SQLite3 ZLIB::ZLIB)
