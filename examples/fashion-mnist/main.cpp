// Classifies the test images of Fashion-MNIST on each rung, from plain loops to tuned tensor cores.
#include <cstdio>
#include <exception>

#include "rung.hpp"

namespace {

void print_row(const Rung& rung, const Rung& cpu, const std::vector<std::uint8_t>& labels) {
  std::size_t right = 0, unlike = 0;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    right += rung.guess(i) == labels[i] ? 1 : 0;
    unlike += rung.guess(i) != cpu.guess(i) ? 1 : 0;
  }
  std::printf("%-20s", rung.name.c_str());
  std::printf("%12.1f%10.1fx%9.2f%%%12zu\n", rung.total_us, cpu.total_us / rung.total_us,
              100.0 * static_cast<double>(right) / static_cast<double>(labels.size()), unlike);
  std::fflush(stdout);
}

void print_table(const char* name, const Rung& cpu, const std::vector<Rung>& gpu,
                 const std::vector<std::uint8_t>& labels) {
  std::printf("\n%-20s%12s%11s%10s%12s\n", name, "time", "speed-up", "accuracy", "unlike CPU");
  print_row(cpu, cpu, labels);
  for (const Rung& rung : gpu) print_row(rung, cpu, labels);
}

}  // namespace

int main(int argc, char** argv) {
  const bool only_streams = argc > 1 && argv[1] == std::string("--stream");
  if (only_streams) --argc, ++argv;
  if (argc < 2 || argc > 3 || argv[1][0] == '-') {
    std::fputs("usage: fashion-mnist [--stream] WEIGHTS_FOLDER [IDX_FOLDER]\n", stderr);
    return 2;
  }
  try {
    const Cnn cnn = read_cnn(argv[1]);
    const Mlp mlp = read_mlp(argv[1]);
    const DataSet set = read_set(argc > 2 ? argv[2] : kDebianData, "t10k");
    const Floats scaled = scale_up(set.images);
    if (only_streams) {
      std::printf("%.1f us for %zu images\n", stream_alone(argv[1], scaled).total_us, set.labels.size());
      return 0;
    }
    std::printf("Microseconds for %zu images. The pipelines include the copies.\n", set.labels.size());
    print_table("CNN", run_on_cpu(cnn, scaled), run_cnn_on_gpu(argv[1], scaled), set.labels);
    print_table("MLP", run_on_cpu(mlp, set.images), run_mlp_on_gpu(argv[1], set.images), set.labels);
  } catch (const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
