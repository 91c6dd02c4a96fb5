#include "python/native/engine.hpp"

#include "core/base/error.hpp"
#include "core/runtime/rare_driver.hpp"
#include "python/native/requests.hpp"

namespace tilesmith::python {

using runtime::driver;
using runtime::Status;

namespace {

using Clock = std::chrono::steady_clock;

/// A program that edits its weights between all its calls, as a moving average does, shows it within these.
constexpr std::int64_t kCarefulCalls = 16;
constexpr std::chrono::milliseconds kPause(2);

/// Of any engine. If each had its own, the parts of a model would keep each other waiting.
std::atomic<Clock::time_point> last_call;

}  // namespace

/// What must go while the context is current.
struct Engine::Loaded {
  WeightGuard guard;
  Launcher launcher;
  runtime::Owned<CUevent_st*> checked;

  Loaded(const Blueprint& blueprint, const runtime::Network& network)
      : guard(blueprint.guard, blueprint.arch), launcher(blueprint.network, network) {
    runtime::check(driver()->create_event(checked.receiver(driver()->destroy_event), runtime::kEventUntimed));
  }
};

Engine::~Engine() {
  if (!loaded_) return;
  const runtime::ContextScope scope(network_.context());
  driver()->synchronize_context();
  loaded_.reset();
}

Status Engine::load(const char* file, const std::vector<runtime::Extent>& tensors, runtime::Stream stream) {
  const std::lock_guard lock(mutex_);
  const Status status = !loaded_          ? network_.set_up(blueprint_->network, file, stream)
                        : file != nullptr ? network_.set_weights(file, stream)
                                          : Status::ok;
  if (status != Status::ok) return status;
  const runtime::ContextScope scope(network_.context());
  if (!loaded_) loaded_ = std::make_shared<Loaded>(*blueprint_, network_);
  has_changed_unseen_ = has_changed_unseen_ || loaded_->guard.has_fired();
  loaded_->guard.watch(tensors, stream);
  return status;
}

void Engine::check_after(Launcher::Call call, bool reads_all, runtime::Stream stream) const {
  std::vector<runtime::Extent> outputs;
  const auto& ports = blueprint_->network.ports;
  for (std::size_t place = 0; place < ports.size(); ++place) {
    if (ports[place].is_written) outputs.push_back({call[2 + place], ports[place].bytes * call[0]});
  }
  loaded_->guard.check(reads_all, outputs, stream);
}

// The host can wait for the check while the network runs. That costs little if the stream is idle, or if the
// program has just been busy with something else. Otherwise the check comes last, and can only spoil the
// outputs.
int Engine::run(const std::uint64_t* words, runtime::Stream stream) {
  const std::span call(words, 2 + blueprint_->network.ports.size());
  const std::lock_guard lock(mutex_);
  const runtime::ContextScope scope(network_.context());
  auto& [guard, launcher, checked] = *loaded_;
  int capture = 0;
  runtime::check(driver()->get_capture_status(stream, &capture));
  if (capture != 0) {
    const Status status = launcher.launch_each(call, stream);
    if (status == Status::ok) check_after(call, whole_checks_.in_replays, stream);
    return static_cast<int>(status);
  }

  const bool waits = ++calls_ <= kCarefulCalls || has_changed_unseen_ ||
                     Clock::now() - last_call.load() > kPause ||
                     runtime::rare_driver().query_stream(stream) == runtime::kSuccess;
  if (guard.has_fired()) return too_late;
  Launcher::Coda coda;
  if (waits) {
    guard.check(whole_checks_.in_calls, {}, stream);
    runtime::check(driver()->record_event(checked.get(), stream));
  } else {
    coda = [&call, this](runtime::Stream on) { check_after(call, whole_checks_.in_calls, on); };
  }
  if (const Status status = launcher.launch(call, coda, stream); status != Status::ok)
    return static_cast<int>(status);
  if (waits) runtime::check(runtime::rare_driver().synchronize_event(checked.get()));
  last_call = Clock::now();
  return waits && guard.has_fired() ? in_time : static_cast<int>(Status::ok);
}

Json load_engine(const Request& request) {
  const bool is_new = request.fields.at("engine").is_null();
  const Engine::WholeChecks whole_checks{request.fields.at("reads_all_in_calls"),
                                         request.fields.at("reads_all_in_replays")};
  const auto engine = is_new ? std::make_shared<Engine>(
                                   borrowed<const Blueprint>(request.fields.at("blueprint")), whole_checks)
                             : borrowed<Engine>(request.fields.at("engine"));
  std::optional<std::string> file;
  request.read("weights", file);
  std::vector<runtime::Extent> tensors;
  for (const Json& tensor : request.fields.at("tensors")) tensors.push_back({tensor.at(0), tensor.at(1)});
  const Status status = runtime::catching_failures([&] {
    return engine->load(file ? file->c_str() : nullptr, tensors,
                        pointer_in<CUstream_st>(request.fields.at("stream")));
  });
  if (status != Status::ok)
    throw Error(status == Status::bad_weights ? runtime::last_weights_error() : runtime::describe(status));
  return is_new ? Json(lend(engine)) : Json();
}

TILESMITH_FOR_PYTHON std::size_t tilesmith_python_engine_workspace(const Reference* engine,
                                                                   std::int64_t batch) {
  return static_cast<const Engine*>(engine->get())->workspace_size(batch);
}

TILESMITH_FOR_PYTHON int tilesmith_python_engine_run(const Reference* engine, const std::uint64_t* call,
                                                     runtime::Stream stream) {
  return static_cast<int>(runtime::catching_failures(
      [&] { return static_cast<Status>(static_cast<Engine*>(engine->get())->run(call, stream)); }));
}

}  // namespace tilesmith::python
