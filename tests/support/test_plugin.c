/* A third-party plugin in plain C, with one family that doubles a vector. */
#include <stdio.h>
#include <string.h>
#include <tilesmith_plugin.h>

static tilesmith_status manifest(const tilesmith_reply* reply) {
  reply->send(
      reply->context,
      "{\"schema\": 1, \"name\": \"twice\", \"help\": \"Doubles a vector\", \"examples\": [{\"n\": 8}],"
      " \"keys\": [{\"name\": \"n\", \"type\": \"integer\", \"min\": 1, \"dynamic\": true}]}");
  return TILESMITH_OK;
}

static tilesmith_status describe(const char* problem, const tilesmith_reply* reply) {
  char answer[2048];
  if (strstr(problem, ":13}") != NULL) {
    reply->send(reply->context, "{\"key\": \"n\", \"message\": \"13 is unlucky\"}");
    return TILESMITH_BAD_PROBLEM;
  }
  snprintf(
      answer, sizeof answer,
      "{\"schema\": 1, \"files\": {\"twice.cu\": \"__global__ void twice(int n, float* x) {"
      " int i = blockIdx.x * BLOCK + threadIdx.x; if (i < n) x[i] *= 2; }\"},"
      " \"kernels\": [{\"name\": \"plain\", \"source\": \"twice.cu\", \"entry\": \"twice\", \"problem\": %s,"
      " \"dynamic\": \"n\", \"params\": {\"BLOCK\": [32, 64]}, \"grid\": [\"ceil_div(n, BLOCK)\"],"
      " \"block\": [\"BLOCK\"], \"reference\": {}, \"args\": [{\"name\": \"n\", \"type\": \"i32\", "
      "\"value\": \"n\"},"
      " {\"name\": \"x\", \"type\": \"f32\", \"shape\": [\"n\"], \"role\": \"inout\"}]}]}",
      problem);
  reply->send(reply->context, answer);
  return TILESMITH_OK;
}

#ifdef KIND_future_abi
#define ABI_MAJOR (TILESMITH_ABI_MAJOR + 1)
#else
#define ABI_MAJOR TILESMITH_ABI_MAJOR
#endif

#ifdef KIND_no_entry
#define ENTRY some_other_function
#else
#define ENTRY tilesmith_plugin_entry
#endif

const tilesmith_plugin* ENTRY(void) {
  /* Its size stops short of the baseline functions, as that of a plugin built for an older host would. */
  static const tilesmith_plugin plugin = {offsetof(tilesmith_plugin, baseline_probe), ABI_MAJOR, 0, manifest,
                                          describe};
  return &plugin;
}
