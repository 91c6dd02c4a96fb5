/* A strategy in C, which goes wrong in the way that TEST_STRATEGY_FAULT names. */
#include <stdlib.h>
#include <string.h>
#include <tilesmith_strategy.h>

static int fails_by(const char* fault) {
  const char* chosen = getenv("TEST_STRATEGY_FAULT");
  return chosen != NULL && strcmp(chosen, fault) == 0;
}

static tilesmith_search* create(const tilesmith_space* space, uint64_t seed) {
  (void)space, (void)seed;
  return fails_by("create") ? NULL : malloc(1);
}

static size_t propose(tilesmith_search* search, uint32_t* points, size_t most) {
  (void)search;
  for (size_t i = 0; i < most; ++i) points[i] = fails_by("range") ? 1000 : 0;
  return fails_by("nothing") ? 0 : most;
}

static void observe(tilesmith_search* search, const uint32_t* point, double score) {
  (void)search, (void)point, (void)score;
}

static void destroy(tilesmith_search* search) {
  free(search);
}

const tilesmith_strategy* tilesmith_strategy_entry(void) {
  static const tilesmith_strategy strategy = {
      sizeof strategy, TILESMITH_STRATEGY_ABI, "faulty", create, propose, observe, destroy};
  return &strategy;
}
