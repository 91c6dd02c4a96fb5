#include "tracer/injection/libraries/calls.hpp"

#include <cstring>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <unordered_set>

#include "core/base/at_scope_end.hpp"
#include "core/base/error.hpp"
#include "core/base/json.hpp"
#include "tracer/injection/libraries/function.hpp"
#include "tracer/injection/process_trace.hpp"

namespace tilesmith::trace {
namespace {

struct HashOfFacts {
  std::size_t operator()(const CallFacts& facts) const {
    std::size_t hash = 0;
    for (const CallFact& fact : facts.all)
      hash = 1'000'003 * hash + fact.number + reinterpret_cast<std::size_t>(fact.word);
    return hash;
  }
};

struct NotedCall {
  const char* name;
  std::uint32_t thread;
  std::uint64_t start, end;
  const CallFacts* facts;
};

/// Calls wait here for the saving thread. The writer would hold the program up while CUPTI's records are
/// translated.
struct NotedCalls {
  std::mutex mutex;
  std::vector<NotedCall> calls;
  std::unordered_set<CallFacts, HashOfFacts> facts;
};
NotedCalls& noted = *new NotedCalls;  // The libraries are called at exit too.
std::atomic<bool> is_noting = false;

LibraryFunction examine(const Hook& hook) {
  const std::string_view name = hook.name;
  try {
    if (name.starts_with("cublasLt")) return cublaslt_function(hook);
    if (name.starts_with("cublas")) return cublas_function(hook);
    return name.starts_with("cudnnBackend") ? cudnn_backend_function(hook) : cudnn_function(hook);
  } catch (const Error& error) {
    if (is_noting) ProcessTrace::current().add_fact(fact::kWarning, error.what());
    return {};
  }
}

/// It outlives its library, as noted calls point to its name.
const LibraryFunction& function_of(Hook& hook) {
  if (hook.known == nullptr) {
    auto* function = new LibraryFunction(examine(hook));
    function->name = ::strdup(hook.name);
    hook.known = function;
  }
  return *hook.known;
}

std::string facts_text(const CallFacts& facts) {
  Json json = Json::object();
  for (const CallFact& fact : facts.all) {
    Json value = fact.word != nullptr ? Json(fact.word) : Json(fact.number);
    (fact.is_item ? json[fact.key].emplace_back() : json[fact.key]) = std::move(value);
  }
  return json_text(json);
}

}  // namespace

void* sibling_of(const Hook& hook, const char* name) {
  void* function = hook.sibling(hook, name);
  if (function == nullptr)
    throw Error(std::string("calls of ") + hook.name + " have no sizes, as its library lacks " + name);
  return function;
}

const CallFacts* lasting(const CallFacts& facts) {
  const std::lock_guard lock(noted.mutex);
  return &*noted.facts.insert(facts).first;
}

bool may_use_tf32() {
  static const char* const setting = std::getenv("NVIDIA_TF32_OVERRIDE");
  static const bool is_forbidden = setting != nullptr && std::string_view(setting) == "0";
  return !is_forbidden;
}

Word follow_library_call(Hook& hook, const CallArguments& arguments) {
  thread_local bool is_inside = false;
  if (is_inside) return arguments.pass_to(hook.function);
  is_inside = true;
  const AtScopeEnd leave([] { is_inside = false; });

  const LibraryFunction& function = function_of(hook);
  if (function.prepare != nullptr) function.prepare(arguments);
  const bool gets_range = function.is_work && is_noting;
  const std::uint64_t start = gets_range ? now() : 0;
  const Word result = arguments.pass_to(hook.function);
  const std::uint64_t end = gets_range ? now() : 0;

  CallFacts facts;
  const CallFacts* known = nullptr;
  if (const auto status = static_cast<int>(result); status != 0) {
    facts.number("failed_with", status);
  } else if (function.look_up != nullptr) {
    known = function.look_up(arguments);
  } else if (function.describe) {
    function.describe(arguments, facts);
  }
  if (!gets_range) return result;
  if (known == nullptr) known = lasting(facts);
  thread_local const auto thread = static_cast<std::uint32_t>(::gettid());
  const std::lock_guard lock(noted.mutex);
  noted.calls.push_back({function.name, thread, start, std::max(start, end), known});
  return result;
}

void start_noting_library_calls() {
  is_noting = true;
}

void write_library_calls() {
  static auto& taken = *new std::vector<NotedCall>;  // The two take turns, and so both keep their memory.
  static auto& notes = *new std::unordered_map<const CallFacts*, TextId>;
  taken.clear();
  {
    const std::lock_guard lock(noted.mutex);
    taken.swap(noted.calls);
  }
  ProcessTrace::current().write([](Writer& writer) {
    for (const NotedCall& call : taken) {
      TextId& note = notes[call.facts];
      if (note == 0) note = writer.text(facts_text(*call.facts));
      writer.add({.kind = Kind::library_call,
                  .name = writer.text(call.name),
                  .note = note,
                  .lane = call.thread,
                  .start = call.start,
                  .end = call.end});
    }
  });
}

}  // namespace tilesmith::trace
