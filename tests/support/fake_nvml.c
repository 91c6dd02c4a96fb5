// Stands in for NVML. The energy counter of the GPU at the address "silent" never moves, that of "bare" does
// not exist, and no GPU has another sensor.
#include <string.h>

int nvmlInit_v2(void) {
  return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* address, const char** device) {
  *device = strcmp(address, "silent") == 0 ? "silent" : strcmp(address, "bare") == 0 ? "bare" : "working";
  return 0;
}

int nvmlDeviceGetTotalEnergyConsumption(const char* device, unsigned long long* millijoules) {
  static unsigned long long readings = 0;
  *millijoules = strcmp(device, "silent") == 0 ? 1 : ++readings / 10;
  return strcmp(device, "bare") == 0 ? 3 : 0;
}
