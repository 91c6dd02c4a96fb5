/* The boundary between tilesmith and a search strategy. docs/strategies.md has the guide.
 *
 * A strategy plugin is a shared library that exports `tilesmith_strategy_entry`. The host makes one search
 * for each kernel family of a problem, and calls it from one thread at a time, though not always the same
 * one. A *point* is one uint32_t for each parameter: the place of its value in the parameter's list. */
#ifndef TILESMITH_STRATEGY_H
#define TILESMITH_STRATEGY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A host loads any strategy of its own version. Later releases only append fields. */
#define TILESMITH_STRATEGY_ABI 1

/* The candidates of one family. It stays valid until `destroy`, and its functions may be called from any of
 * the strategy's. */
typedef struct tilesmith_space {
  size_t struct_size;
  size_t params;
  const uint32_t* value_counts; /* For each parameter. */
  const char* json;             /* {"family": NAME, "params": [{"name": NAME, "values": [...]}, ...]} */

  void* context;
  /* 1 if the point meets the rules and has not been tried or proposed, else 0. */
  int (*is_open)(void* context, const uint32_t* point);
  /* Writes an open point, chosen at random by the run's seed, and returns 1. Returns 0 if none is left. */
  int (*draw)(void* context, uint32_t* point);
} tilesmith_space;

/* The state of one search. The plugin defines it. */
typedef struct tilesmith_search tilesmith_search;

typedef struct tilesmith_strategy {
  size_t struct_size; /* sizeof(tilesmith_strategy) */
  uint32_t abi;       /* TILESMITH_STRATEGY_ABI */
  const char* name;   /* What users give as `strategy`. */

  /* Returns null on failure. All randomness must come from `seed` or `draw`. */
  tilesmith_search* (*create)(const tilesmith_space* space, uint64_t seed);

  /* Writes up to `most` points, one after another, and returns how many. It is asked again before their
   * results are in. A point that is not open costs no trial, and is answered as it was before, or as a
   * failure if it breaks the rules. Returning 0 ends the search of this family. */
  size_t (*propose)(tilesmith_search* search, uint32_t* points, size_t most);

  /* A lower score is better, and infinity is a failure. Results come in any order, also for points that the
   * host chose. A later result for a point replaces the earlier one. */
  void (*observe)(tilesmith_search* search, const uint32_t* point, double score);

  void (*destroy)(tilesmith_search* search);
} tilesmith_strategy;

/* The one exported symbol. Its result stays valid while the library is loaded. */
__attribute__((visibility("default"))) const tilesmith_strategy* tilesmith_strategy_entry(void);

#ifdef __cplusplus
}
#endif

#endif /* TILESMITH_STRATEGY_H */
