#include <fmt/format.h>

#include <csignal>

#include "tests/support/small_network.hpp"
#include "tests/support/traced.hpp"

namespace tilesmith::test {
namespace {

class HtmlReports : public OnTestDevice {
 protected:
  /// The page as Chromium built it, with its console on standard error. No host name resolves.
  Outcome browse(const std::string& file) const {
    const pid_t child =
        start_program({"chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
                       "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
                       "--user-data-dir=" + path("profile"), "--enable-logging=stderr",
                       "--virtual-time-budget=2000", "--dump-dom", path(file)});
    return child < 0 ? Outcome{-1} : finish(child);
  }

  void SetUp() override {
    const pid_t child = start_program({"chromium", "--version"});
    if (child < 0 || finish(child).code != 0) GTEST_SKIP() << "needs chromium";
  }

  /// What is in <main> once `script` has run. The page's policy makes any request an error on the console.
  std::string shown(const std::string& file, const std::string& script = "") const {
    write("page.html", read(file) + "<script>" + script + "</script>");
    const Outcome page = browse("page.html");
    EXPECT_THAT(page.err, Not(HasSubstr(":CONSOLE")));
    const std::size_t start = page.out.find("<main>");
    return start == std::string::npos ? "" : page.out.substr(start, page.out.find("</main>") - start);
  }

  /// Picks each entry of each list, and presses each button. What would be saved is shown instead.
  static constexpr const char* kUseEverything = R"(
    const saved = [], all = (tag) => [...document.querySelectorAll(tag)];
    save = (title, extension, text) => saved.push(text);
    for (let i = 0; i < all("select").length; ++i) {
      for (let entry = all("select")[i].length; entry-- > 0;) Object.assign(all("select")[i], { selectedIndex: entry }).onchange();
      for (const button of all("button")) button.click();
    }
    for (const button of all("button")) button.click();
    document.querySelector("main").append(html("pre", {}, saved.filter((text) => !text.startsWith("<svg")).join("")));)";
};

TEST_F(HtmlReports, ARequestOrAnErrorWouldBeSeen) {
  tune(scripted({}));
  for (const char* fault : {"<img src='other.png'>", "<script>nothing();</script>"}) {
    write("page.html", read("run/report.html") + fault);
    EXPECT_THAT(browse("page.html").err, HasSubstr(":CONSOLE")) << fault;
  }
}

TEST_F(HtmlReports, TheExampleHasItsFiguresAndAllItsControlsWork) {
  ASSERT_EQ(tilesmith({"tune", source_path("examples/forward-layers.toml"), "--out", path("run"),
                       "--max-trials", "60", "--replay", source_path("examples/forward-layers.t4.json.gz")})
                .code,
            0);
  const std::string page = shown("run/report.html", kUseEverything);
  for (const char* part :
       {"Replayed from a recording", "Winners", "Speed-up over", "Roofline", "The best of each family",
        "Best so far", "Time against", "What each parameter explains", "Heat map", "Trials"})
    EXPECT_THAT(page, HasSubstr(part));
  EXPECT_THAT(page, Not(::testing::ContainsRegex("NaN|undefined|Infinity")));
}

TEST_F(HtmlReports, TheRooflineNamesItsAxesAndEachWinnerWithoutOverlap) {
  tilesmith({"tune", source_path("examples/forward-layers.toml"), "--out", path("run"), "--max-trials", "20",
             "--replay", source_path("examples/forward-layers.t4.json.gz")});
  const std::string texts = shown("run/report.html", R"(
    const texts = [...document.querySelectorAll("[aria-label=Roofline] text")];
    const box = (text) => text.getBoundingClientRect();
    const meet = (a, b) => a.left < b.right && b.left < a.right && Math.abs(a.top - b.top) < 8;
    const clear = texts.filter((a) => !texts.some((b) => a !== b && meet(box(a), box(b))));
    document.querySelector("main").replaceChildren(`|${clear.map((text) => text.textContent).join("|")}|`);)");
  for (const char* text : {"Arithmetic intensity, FLOP/byte", "Performance, TFLOP/s", "conv1-f32",
                           "conv2-f32", "conv1-f16", "conv2-f16", "gemm", "classifier"})
    EXPECT_THAT(texts, HasSubstr(fmt::format("|{}|", text)));
}

TEST_F(HtmlReports, ANetworksTimelineMarksItsWorstStepAndLeadsToItsLayer) {
  variables["TILESMITH_WORKER"] = build_dir() / "tests/host_worker";
  variables["TILESMITH_LOCK_DIR"] = path("");
  write("net.safetensors", small_network::file_of());
  ASSERT_EQ(tune(small_network::with_two_outputs("<img src=a>", "4")).code, 0);
  const std::string page = shown("run/report.html", R"(
    const [network] = data.problems.filter((p) => p.network);
    network.network.steps.forEach((step, i) => Object.assign(step, { time_us: [20, 9, 1][i], floor_us: [18, 2, null][i] }));
    const main = document.querySelector("main");
    main.replaceChildren();
    filled(main, {}, runsPage(data));
    const steps = [...document.querySelectorAll("[aria-label=Timeline] g")];
    const area = (rect) => rect.getAttribute("width") * rect.getAttribute("height");
    const gaps = steps.map((g) => Math.round(area(g.querySelector("rect")) / area(steps[2].querySelector("rect"))));
    steps[1].onclick();
    main.append(`ranks ${steps.map((g) => g.lastChild.textContent)}, gaps ${gaps}, `);
    main.append(`opens ${document.querySelector("[aria-label=Problem]").value}`);
  )" + std::string(kUseEverything));
  EXPECT_THAT(page, HasSubstr("ranks 2,1,3, gaps 2,7,1, opens join"));
  EXPECT_THAT(page, Not(::testing::ContainsRegex("NaN|undefined|Infinity")));
}

TEST_F(HtmlReports, NothingSticksOutOfANarrowWindow) {
  const std::string long_name(90, 'n');
  write("k.cu", "__global__ void k(float, float, float, float, float*) {}  // " + long_name + "\n");
  std::string config = scripted({.efficiency = "0.25 + I / 20"});
  tune(config.replace(config.find("name = \"k\""), 10, fmt::format("name = '{}'", long_name)));
  tilesmith({"profile", path("run"), "--lines"});
  tilesmith(trace_command(path("trace"), {"launch 0 5", "upload 0 9 64", "kernel 9 10 " + long_name}));
  tilesmith({"trace", "--values", "--out", path("values"), "--", (build_dir() / "tests/value_cases").string(),
             "zeroed_thrice"});
  for (const char* file : {"run/report.html", "trace/report.html", "values/report.html"}) {
    // Headless Chromium has no window under 500 pixels wide.
    EXPECT_EQ(shown(file, R"(
      document.body.style.width = "400px";
      const main = document.querySelector("main");
      const outside = [...main.querySelectorAll(':not(svg *)')].filter((e) => e.getBoundingClientRect().right > 400);
      const fits = main.querySelector("td") && main.scrollWidth <= 400 && !outside.length;
      main.replaceChildren(fits ? "fits" : outside.map((e) => e.tagName).join());)"),
              "<main>fits")
        << file;
  }
}

TEST_F(HtmlReports, ASampledTraceHasItsGapsItsLibraryCallsAndAFlameGraphThatZooms) {
  ASSERT_EQ(tilesmith({"report", source_path("tests/data/trace-1-host"), "--out", path("host.html")}).code,
            0);
  const std::string page = shown("host.html", R"(
    [...document.querySelectorAll("g")].find((g) => g.textContent.includes("planted_work")).onclick();)");
  for (const char* part :
       {"longest idle gaps", "library_cases.cpp:", "cublasSgemm_v2 f32 m=64", "Show all", ">planted_work<"})
    EXPECT_THAT(page, HasSubstr(part));
  EXPECT_THAT(page, Not(::testing::ContainsRegex("NaN|undefined|Infinity|>planted_wait<")));
}

TEST_F(HtmlReports, TheValueFlowGraphIsSlicedByAClick) {
  ASSERT_EQ(tilesmith({"trace", "--values", "--out", path("trace"), "--",
                       (build_dir() / "tests/value_cases").string(), "zeroed_thrice"})
                .code,
            0);
  const std::string whole = shown("trace/report.html", kUseEverything);
  for (const char* part :
       {"Value patterns", "Inferred: it assumes", "4: fill", "100% redundant", "from,to,object"})
    EXPECT_THAT(whole, HasSubstr(part));
  EXPECT_THAT(whole, Not(::testing::ContainsRegex("NaN|undefined|Infinity")));
  const std::string slice =
      shown("trace/report.html",
            "[...document.querySelectorAll('g')].find((g) => g.textContent.includes('5: fill')).onclick();");
  EXPECT_THAT(slice, ::testing::AllOf(HasSubstr("around node 5"), HasSubstr("1: allocation"),
                                      HasSubstr("7: download"), Not(HasSubstr("4: fill"))));
}

TEST_F(HtmlReports, NamesStayTextInThePageAndInItsCsv) {
  for (const std::string name : {"</script><script>document.write(1)</script><!--@DATA@", "=1+1"}) {
    std::string config = scripted(
        {.fault = "I % 2", .efficiency = "I / 10", .search = "minimize = 'time_us'\nmaximize = 'occupancy'"});
    config.replace(config.find("n = 100"), 7, "n = [8, 9]");
    ASSERT_EQ(tune(config.replace(config.find("name = \"k\""), 10, fmt::format("name = '{}'", name))).code,
              0);
    const std::string page = shown("run/report.html", kUseEverything);
    EXPECT_THAT(page, Not(HasSubstr("<script")));
    EXPECT_THAT(page, HasSubstr(name == "=1+1" ? "\n'=1+1/n=8,'=1+1,100,"
                                               : "&lt;/script&gt;&lt;script&gt;document.write(1)"));
    EXPECT_THAT(page, ::testing::AllOf(HasSubstr("5 wrong"), HasSubstr("Pareto front"), HasSubstr(" by n")));
  }
}

TEST_F(HtmlReports, RunsStandSideBySideAlsoWithoutAWinnerOrAResult) {
  tune(scripted({.fault = "1"}));
  fs::rename(path("run"), path("failed"));
  std::string config = scripted({});
  tune(config.replace(config.find("n = 100"), 7, "n = [8, 9]"), {"--only", "k/n=8"});
  ASSERT_EQ(tilesmith({"report", path("failed"), path("run"), source_path("tests/data/format-1"), "--out",
                       path("all.html")})
                .code,
            0);
  const std::string page = shown("all.html", kUseEverything);
  EXPECT_THAT(page, ::testing::AllOf(HasSubstr("no candidate passed"), HasSubstr("unfinished"),
                                     HasSubstr("k/n=8 in ")));
  EXPECT_THAT(page, Not(::testing::ContainsRegex("NaN|undefined|Infinity")));
}

TEST_F(HtmlReports, AnOutdatedRaceSaysSo) {
  const std::string config = scripted({.values = "list(range(40))", .pause = "100"});
  tune(config, {"--max-trials", "3"});
  EXPECT_THAT(shown("run/report.html"), Not(HasSubstr("went on after")));
  stop_tuning(config, SIGINT, [this] { return stored_trials("k").size() > 4; });
  EXPECT_THAT(shown("run/report.html"), HasSubstr("The search went on after this race"));
}

TEST_F(HtmlReports, AParameterExplainsWhatItMovesAndEqualTimesExplainNothing) {
  const auto page = [this](const std::string& time) {
    std::string config = scripted({.time = time});
    tune(config.replace(config.find("params = { "), 11, "params = { J = [0, 1, 2], "));
    return shown("run/report.html");
  };
  EXPECT_THAT(page("100 + 50 * J"), ::testing::AllOf(HasSubstr(">100%<"), HasSubstr(">0%<")));
  EXPECT_THAT(page("103.7"), Not(HasSubstr("explains")));
}

TEST_F(HtmlReports, AProfileShowsItsSourceAsTextInTheRunsPageAndInItsOwn) {
  write("k.cu", "__global__ void k(float, float, float, float, float*) {}  // <script>nothing()</script>\n");
  tune(scripted({.efficiency = "0.25 + I / 20"}));
  EXPECT_THAT(shown("run/report.html"), HasSubstr("tilesmith profile RUN --lines"));
  tilesmith({"profile", path("run"), "--lines"});
  tilesmith({"profile", path("run"), "--lines", "--against", "I=9", "--out", path("two.html")});
  for (const char* file : {"run/report.html", "two.html"}) {
    const std::string page = shown(file, kUseEverything);
    EXPECT_THAT(page,
                ::testing::AllOf(HasSubstr("Loads here use 25%"), HasSubstr("// &lt;script&gt;nothing()")));
    EXPECT_THAT(page, Not(::testing::ContainsRegex("NaN|undefined|Infinity")));
  }
  EXPECT_THAT(shown("two.html"), HasSubstr("A is 1.09x as fast as B"));
}

TEST_F(HtmlReports, TracesStandAloneSideBySideAndBesideARun) {
  for (const int size : {100, 400}) {
    tilesmith(trace_command(path(fmt::format("n{}", size)),
                            {"launch 0 5", "upload 0 9 64", "kernel 9 10 =1+1",
                             fmt::format("kernel 10 {} <script>x</script>", size)}));
  }
  tilesmith({"trace", "--out", path("empty"), "--", "true"});
  tune(scripted({}));
  tilesmith({"report", path("n100"), path("n400"), "--out", path("both.html")});
  tilesmith({"report", path("n100"), path("empty"), path("run"), "--out", path("mixed.html")});
  for (const auto& [file, part] : {std::pair("n100/report.html", "90% of the time is in 1 of 2 kernels"),
                                   {"both.html", "The number that varies"},
                                   {"mixed.html", "Winners"}}) {
    const std::string page = shown(file, kUseEverything);
    EXPECT_THAT(page, ::testing::AllOf(HasSubstr(part), HasSubstr("\n'=1+1,"), HasSubstr("&lt;script&gt;x")));
    EXPECT_THAT(page, Not(::testing::ContainsRegex("<script|NaN|undefined|Infinity")));
  }
}

TEST_F(HtmlReports, AComparisonOfStrategiesHasItsCurves) {
  tune(scripted({}));
  tilesmith(
      {"compare-strategies", path("run/recording.t4.json"), "--seeds", "2", "--curves", path("curves.html")});
  EXPECT_THAT(shown("curves.html"),
              ::testing::AllOf(HasSubstr("By trials"), HasSubstr("By seconds"), HasSubstr("annealing")));
}

}  // namespace
}  // namespace tilesmith::test
