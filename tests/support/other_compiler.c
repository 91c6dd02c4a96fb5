// As LD_PRELOAD, this makes NVRTC pass for another release.
int nvrtcVersion(int* major, int* minor) {
  *major = 50;
  *minor = 0;
  return 0;
}
