#include "core/measure/gpu_device.hpp"
#include "core/worker/server.hpp"

int main(int argc, char** argv) {
  return tilesmith::serve_host(argc, argv, *tilesmith::make_gpu_device());
}
