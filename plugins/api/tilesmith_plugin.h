/* The boundary between tilesmith and a plugin. docs/plugins.md gives the JSON that crosses it.
 *
 * A plugin is a shared library that exports `tilesmith_plugin_entry`. No C++ type or exception crosses the
 * boundary. The host calls a plugin from one thread at a time. Strings are UTF-8 and end in a zero; those
 * passed to a function are valid until it returns. */
#ifndef TILESMITH_PLUGIN_H
#define TILESMITH_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A host loads any plugin of its own major version. A new minor version only appends fields. */
#define TILESMITH_ABI_MAJOR 1
#define TILESMITH_ABI_MINOR 1

/* The "schema" field of the JSON that a plugin answers with. */
#define TILESMITH_SCHEMA 1

typedef int32_t tilesmith_status;
enum {
  TILESMITH_OK = 0,
  TILESMITH_BAD_PROBLEM = 1, /* The user's input is at fault. */
  TILESMITH_UNAVAILABLE = 2, /* A vendor library is missing, or cannot do what was asked. */
  TILESMITH_FAILED = 3
};

/* Carries one JSON document back to the host, which copies it: the plugin keeps what it allocated.
 * With any status but TILESMITH_OK the document is {"message": "...", "key": "..."}, where the optional
 * "key" names the problem key at fault. */
typedef struct tilesmith_reply {
  size_t struct_size;
  void* context;
  void (*send)(void* context, const char* json);
} tilesmith_reply;

/* The GPU that a problem is described for. Where there is none, as in `check`, it is a typical one. Only
 * `l2_bytes` can be 0. Read a field of a later minor version only if `struct_size` reaches past it. */
typedef struct tilesmith_device {
  size_t struct_size;
  int64_t arch; /* 90 for compute capability 9.0 */
  int64_t sms;
  int64_t shared_per_sm;    /* In bytes, as are the rest. */
  int64_t shared_per_block; /* The most that a kernel can opt in to. */
  int64_t l2_bytes;
} tilesmith_device;

/* One configured call of a vendor library. The plugin defines it. */
typedef struct tilesmith_baseline tilesmith_baseline;

typedef struct tilesmith_plugin {
  size_t struct_size; /* sizeof(tilesmith_plugin) */
  uint32_t abi_major; /* TILESMITH_ABI_MAJOR */
  uint32_t abi_minor; /* TILESMITH_ABI_MINOR */

  /* Replies with the plugin's name, problem keys and baselines. Must not use the GPU. */
  tilesmith_status (*manifest)(const tilesmith_reply* reply);

  /* Replies with one description for each kernel family that fits `problem`. Must not use the GPU.
   * May be null in a plugin that has `describe_for_device`. */
  tilesmith_status (*describe)(const char* problem, const tilesmith_reply* reply);

  /* The next five are null in a plugin without baselines. They run in the worker process, with the device's
   * primary context current. `name` is one of the manifest's baselines. */

  /* Replies with {"version": "..."} if the vendor library can be loaded. Must work without a GPU. */
  tilesmith_status (*baseline_probe)(const char* name, const tilesmith_reply* reply);

  /* Replies with {"stages": [N, ...]}: how many algorithms each vendor call of the problem can choose
   * from, likeliest first. The same problem on the same device must give the same lists.
   * It may add "unlikely": [I, ...], the algorithms of the first stage that are not worth trying. */
  tilesmith_status (*baseline_options)(const char* name, const char* problem, const tilesmith_reply* reply);

  /* Sets up algorithm `choices[i]` for stage i, and replies with {"label": "...", "workspace_bytes": N}.
   * The host passes `*baseline` to `baseline_destroy` when it is done. */
  tilesmith_status (*baseline_create)(const char* name, const char* problem, const uint32_t* choices,
                                      size_t stages, tilesmith_baseline** baseline,
                                      const tilesmith_reply* reply);

  /* Queues the whole problem on `stream`, a CUstream, and replies only on failure. `buffers` holds the device
   * address of each in, out and inout argument, in the descriptions' order; they change from call to call.
   * Every call but the first may be captured in a graph, so it must not allocate or synchronise. */
  tilesmith_status (*baseline_run)(tilesmith_baseline* baseline, void* const* buffers, void* workspace,
                                   void* stream, const tilesmith_reply* reply);

  void (*baseline_destroy)(tilesmith_baseline* baseline);

  /* Since 1.1. Unless it is null, the host calls it in place of `describe`. `device` is valid until it
   * returns. The same problem and device must give the same reply. */
  tilesmith_status (*describe_for_device)(const char* problem, const tilesmith_device* device,
                                          const tilesmith_reply* reply);
} tilesmith_plugin;

/* The one exported symbol. Its result stays valid while the library is loaded. */
__attribute__((visibility("default"))) const tilesmith_plugin* tilesmith_plugin_entry(void);

#ifdef __cplusplus
}
#endif

#endif /* TILESMITH_PLUGIN_H */
