#include "search/cluster/messages.hpp"

#include "core/base/interrupt.hpp"
#include "core/base/serialize.hpp"

namespace tilesmith {

// The fields that an Evaluator sets.
TILESMITH_JSON_FIELDS(Trial, key, candidate, status, message, samples_us, metrics, compile_s, search_s)

TILESMITH_JSON_FIELDS(Finals, finalists, baselines, portable, notes, varied_scalars, complete, workload,
                      reference_binary, binaries, fallback)
TILESMITH_JSON_FIELDS(Order, kind, problem, candidate, give_up_us, finalists)
TILESMITH_JSON_FIELDS(Introduction, host, device, identity, work, look_ahead)
TILESMITH_JSON_FIELDS(Report, kind, introduction, trial, message, problem, finals, finalists)

Report report_of(const std::exception& error) {
  if (dynamic_cast<const Interrupted*>(&error) != nullptr) return {.kind = Report::Kind::interrupted};
  const bool is_input = dynamic_cast<const InputError*>(&error) != nullptr;
  return {.kind = is_input ? Report::Kind::bad_input : Report::Kind::failed, .message = error.what()};
}

}  // namespace tilesmith
