// One way in for all that is not urgent: a request and its reply are JSON.
#include "core/base/error.hpp"
#include "python/native/requests.hpp"

namespace tilesmith::python {

struct Call {
  std::stop_source stop;
  std::string reply;
};

namespace {

Json progress_json(const api::Progress& progress) {
  const auto or_null = [](const std::optional<double>& value) { return value ? Json(*value) : Json(); };
  return {{"problem", progress.problem},
          {"trials", progress.trials},
          {"best_us", or_null(progress.best_us)},
          {"problems", progress.problems},
          {"problems_done", progress.problems_done},
          {"share_done", progress.share_done},
          {"seconds_left", or_null(progress.run_seconds_left)}};
}

Json failure(const std::exception& error, bool is_input) {
  return {{"error", error.what()}, {"is_input", is_input}};
}

Json answer(const std::string& name, const std::function<Request()>& read) try {
  static const std::map<std::string, Json (*)(const Request&)> handlers{
      {"tune", tune},
      {"check", check},
      {"export", export_library},
      {"load", load},
      {"check_search", check_search},
      {"find_uncovered", find_uncovered},
      {"import_part", import_part},
      {"recall", recall},
      {"remember", remember},
      {"tune_part", tune_part},
      {"load_engine", load_engine},
      {"version", [](const Request& /*request*/) { return Json(api::version()); }}};
  return {{"result", handlers.at(name)(read())}};
} catch (const api::InputError& error) {
  return failure(error, true);
} catch (const InputError& error) {
  return failure(error, true);
} catch (const Json::exception& error) {
  return failure(error, true);
} catch (const std::exception& error) {
  return failure(error, false);
}

}  // namespace

TILESMITH_FOR_PYTHON Reference* tilesmith_python_new_call() {
  return new Reference(std::make_shared<Call>());
}

/// The reply lasts as long as the call.
TILESMITH_FOR_PYTHON const char* tilesmith_python_call(const Reference* reference, const char* name,
                                                       const char* fields, void (*listener)(const char*)) {
  Call& call = *static_cast<Call*>(reference->get());
  const auto report = [listener](const api::Progress& progress) {
    listener(json_text(progress_json(progress)).c_str());
  };
  call.reply = json_text(answer(name, [&] {
    return Request{Json::parse(fields), report, call.stop.get_token()};
  }));
  return call.reply.c_str();
}

TILESMITH_FOR_PYTHON void tilesmith_python_stop(const Reference* call) {
  static_cast<Call*>(call->get())->stop.request_stop();
}

TILESMITH_FOR_PYTHON void tilesmith_python_release(const Reference* reference) {
  delete reference;
}

}  // namespace tilesmith::python
