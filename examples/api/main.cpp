// Checks and tunes a config, and prints each winner. With a recording, it needs no GPU:
//   tune_layers examples/forward-layers.toml runs/api examples/forward-layers.t4.json.gz
#include <chrono>
#include <iostream>
#include <tilesmith/tilesmith.hpp>
#include <variant>

namespace ts = tilesmith::api;

namespace {

void show_progress(const ts::Progress& progress) {
  if (progress.stage != ts::Progress::Stage::done) return;
  std::cerr << "Tuned " << progress.number << " of " << progress.problems << '\n';
}

void show_winner(const ts::TunedProblem& problem, const ts::Winner& winner) {
  std::cout << problem.name << ": " << winner.family << " takes " << winner.time_us << " us, the best of "
            << problem.trials.at("ok") << "\n ";
  for (const auto& [name, value] : winner.params) {
    std::cout << ' ' << name << '=';
    std::visit([](const auto& plain) { std::cout << std::boolalpha << plain; }, value);
  }
  std::cout << '\n';
  for (const ts::Baseline& baseline : problem.baselines)
    std::cout << "  " << baseline.name << " takes " << baseline.time_us << " us\n";
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) {
    std::cerr << "usage: tune_layers CONFIG OUT [RECORDING]\n";
    return 2;
  }
  ts::TuneOptions options{.budget = std::chrono::seconds(10), .on_progress = show_progress};
  if (argc == 4) options.replay = argv[3];

  try {
    for (const ts::CheckedProblem& problem : ts::check(argv[1]).problems)
      std::cout << problem.name << " has " << problem.candidates << " candidates\n";

    const ts::TuneResult result = ts::tune(argv[1], argv[2], options);
    std::cout << (result.replayed ? "Replayed from " : "Tuned on ") << result.device << '\n';
    int code = 0;
    for (const ts::TunedProblem& problem : result.problems) {
      if (problem.best) {
        show_winner(problem, *problem.best);
      } else {
        std::cerr << problem.name << " has no winner: " << problem.error << '\n';
        code = 1;
      }
    }
    return code;
  } catch (const ts::InputError& error) {
    std::cerr << "bad input: " << error.what() << '\n';
    return 2;
  } catch (const ts::Error& error) {
    std::cerr << "failed: " << error.what() << '\n';
    return 1;
  }
}
