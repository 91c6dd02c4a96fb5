#include "core/compile/cache.hpp"

#include <thread>

#include "core/base/digest.hpp"
#include "core/base/text.hpp"
#include "tests/support/with_compiler.hpp"

namespace tilesmith::test {
namespace {

class Cache : public WithCompiler {
 protected:
  /// An entry of `fill` takes this much of the disk: two blocks, the second partly filled.
  static constexpr std::uint64_t kEntryBytes = 8192;

  static std::string key(int i) { return digest(std::to_string(i)); }
  static std::string place(int i) { return "cache/" + key(i).substr(0, 2) + "/" + key(i); }

  CompileCache with_room_for(int entries) const { return CompileCache(path("cache"), entries * kEntryBytes); }

  /// Dates the entries in the past, in the order of their numbers.
  void fill(const CompileCache& cache, int first, int end) const {
    for (int i = first; i < end; ++i) {
      cache.keep(key(i), {.binary = Binary{.cubin = std::vector<std::uint8_t>(6000)}});
      std::error_code evicted;
      fs::last_write_time(path(place(i)), fs::file_time_type::clock::now() - std::chrono::hours(9000 - i),
                          evicted);
      cache.trim();
    }
  }

  std::vector<int> kept_below(int end) const {
    std::vector<int> kept;
    for (int i = 0; i < end; ++i) {
      if (fs::exists(path(place(i)))) kept.push_back(i);
    }
    return kept;
  }

  /// Old files that are no entries, some of which look like one. They need the entry 0.
  std::vector<std::string> add_strangers() const {
    const std::string entry = read(place(0)), name(32, 'a');
    const std::map<std::string, std::string> files{{"cache/notes.txt", "mine"},
                                                   {"cache/aa/" + name, std::string(9000, 'a')},
                                                   {"cache/aa/" + name + ".old", entry},
                                                   {"cache/bb/" + name, entry},
                                                   {"cache/winners/aa/" + name, entry},
                                                   {"cache/winners/" + name, entry},
                                                   {"elsewhere/" + std::string(32, 'c'), entry}};
    std::vector<std::string> paths;
    for (const auto& [file, text] : files) {
      paths.push_back(write(file, text));
      fs::last_write_time(paths.back(), fs::file_time_type::clock::now() - std::chrono::hours(10'000));
    }
    fs::create_directory_symlink(path("elsewhere"), path("cache/cc"));
    fs::create_symlink(paths.back(), path("cache/bb/" + std::string(32, 'b')));
    paths.push_back(path("cache/bb/" + std::string(32, 'b')));
    return paths;
  }

  Outcome command(std::vector<std::string> arguments) const {
    arguments.insert(arguments.end(), {"--cache-dir", path("cache")});
    return tilesmith(arguments);
  }
};

TEST_F(Cache, TheLeastRecentlyUsedEntriesGoFirst) {
  const CompileCache cache = with_room_for(10);
  fill(cache, 0, 10);
  EXPECT_EQ(cache.usage().entries, 10);
  EXPECT_TRUE(cache.find(key(1)));
  fill(cache, 10, 11);
  EXPECT_EQ(kept_below(11), (std::vector{1, 3, 4, 5, 6, 7, 8, 9, 10}));
}

TEST_F(Cache, ManyShortRunsStayUnderTheCap) {
  for (int i = 0; i < 60; ++i) {
    fill(with_room_for(20), i, i + 1);
    ASSERT_LE(kept_below(60).size(), 20) << i;
  }
  EXPECT_GE(kept_below(60).size(), 18);
}

TEST_F(Cache, WritersThatShareItStayUnderTheCap) {
  fill(with_room_for(50), 0, 1);
  {
    std::vector<std::jthread> writers;
    writers.reserve(4);
    for (int i = 0; i < 4; ++i)
      writers.emplace_back([&, i] { fill(with_room_for(50), 200 * i, 200 * i + 200); });
  }
  with_room_for(50).trim();
  const std::vector<int> kept = kept_below(800);
  EXPECT_LE(kept.size(), 50 + 4);  // Each writer may be counted just as a sweep ends.
  EXPECT_GE(kept.size(), 25);
  for (const int i : kept) EXPECT_TRUE(with_room_for(50).find(key(i))) << i;
}

TEST_F(Cache, ALowerCapAndAFolderThatWasNeverCountedAreTrimmed) {
  fill(with_room_for(100), 0, 30);
  with_room_for(20).trim();
  EXPECT_EQ(kept_below(30).size(), 18);
  ASSERT_TRUE(fs::remove(path("cache/.tilesmith-cache-size")));
  fill(with_room_for(10), 30, 31);
  EXPECT_EQ(kept_below(31), (std::vector{22, 23, 24, 25, 26, 27, 28, 29, 30}));
}

TEST_F(Cache, AnEntryLargerThanTheCapEvictsNothing) {
  const CompileCache cache = with_room_for(3);
  fill(cache, 0, 2);
  cache.keep(key(2), {.errors = std::string(4 * kEntryBytes, 'e')});
  cache.trim();
  EXPECT_EQ(kept_below(3), (std::vector{0, 1}));
}

TEST_F(Cache, OnlyEntriesAreEverRemoved) {
  fill(with_room_for(10), 0, 5);
  const std::vector<std::string> strangers = add_strangers();
  write(place(1), read(place(1)).substr(0, 200));  // A torn entry is still one.
  EXPECT_EQ(with_room_for(10).usage().entries, 5);
  with_room_for(0).trim();
  EXPECT_EQ(kept_below(5), std::vector<int>{});
  fill(with_room_for(10), 0, 5);
  EXPECT_EQ(with_room_for(10).clear().entries, 5);
  for (const std::string& file : strangers) EXPECT_TRUE(fs::exists(file)) << file;
}

TEST_F(Cache, TheCommandShowsAndClearsIt) {
  EXPECT_EQ(command({"cache", "--clear", "--json"}).json()["entries"], 0);
  EXPECT_FALSE(fs::exists(path("cache")));
  fill(with_room_for(10), 0, 3);
  const std::uint64_t bytes = 3 * fs::file_size(path(place(0)));
  EXPECT_EQ(command({"cache", "--json"}).json(), (Json{{"folder", path("cache")},
                                                       {"entries", 3},
                                                       {"bytes", bytes},
                                                       {"cap_bytes", 2'000'000'000},
                                                       {"winners_folder", path("winners")}}));
  EXPECT_THAT(command({"cache"}).out, HasSubstr("3 (" + format_bytes(bytes) + ")"));
  const Json cleared = command({"cache", "--clear", "--json"}).json();
  EXPECT_EQ(cleared["removed"], (Json{{"entries", 3}, {"bytes", bytes}}));
  EXPECT_EQ(cleared["entries"], 0);
  EXPECT_EQ(kept_below(3), std::vector<int>{});
  EXPECT_EQ(tilesmith({"cache", "--cache-dir", write("file", "")}).code, 2);
}

TEST_F(Cache, TheEnvironmentSetsTheCap) {
  for (const auto& [text, bytes] : std::map<std::string, std::uint64_t>{{"0", 0},
                                                                        {"500MB", 500'000'000},
                                                                        {"1.5 GiB", 3ULL << 29},
                                                                        {"10g", 10'000'000'000},
                                                                        {"2kB", 2000}}) {
    variables["TILESMITH_CACHE_SIZE"] = text;
    EXPECT_EQ(command({"cache", "--json"}).json()["cap_bytes"], bytes) << text;
  }
  for (const char* text : {"5", "-1GB", "lots", "2GBs", "nanGB"}) {
    variables["TILESMITH_CACHE_SIZE"] = text;
    const Outcome outcome = command({"cache"});
    EXPECT_EQ(outcome.code, 2) << text;
    EXPECT_THAT(outcome.err, HasSubstr("TILESMITH_CACHE_SIZE"));
  }
}

TEST_F(Cache, OneRunStaysUnderTheCap) {
  variables["TILESMITH_CACHE_SIZE"] = "40kB";
  ASSERT_EQ(command({"check", source_path("examples/saxpy/saxpy.toml"), "--compile", "11", "-j1"}).code, 0);
  const CompileCache::Usage usage = CompileCache(path("cache")).usage();
  EXPECT_GT(usage.entries, 0);
  EXPECT_LT(usage.entries, 11);
  EXPECT_LE(usage.bytes, 40'000);
}

}  // namespace
}  // namespace tilesmith::test
