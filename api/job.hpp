#pragma once

#include <optional>
#include <tilesmith/tilesmith.hpp>

#include "api/turn.hpp"
#include "core/base/error.hpp"
#include "core/base/interrupt.hpp"
#include "search/gpu/environment.hpp"

namespace tilesmith::api {

/// Completes `asked` from the installation that this library belongs to.
Environment installed_environment(Environment asked);

/// `tune` and `check`. If the config's `root` is given, it stands in for the file, as for a Config.
TuneResult tune_config(const std::filesystem::path& config, const Json* root,
                       const std::filesystem::path& out, const TuneOptions& options);
CheckResult check_config(const std::filesystem::path& config, const Json* root, const CheckOptions& options);

/// Runs `job` in its turn, and lets only the public errors out. Gives nothing if it was interrupted.
template <class Job>
auto run_job(const std::stop_token& stop, const Job& job) -> std::optional<decltype(job())> {
  try {
    const Turn turn(stop);
    return job();
  } catch (const Interrupted&) {
    return std::nullopt;
  } catch (const tilesmith::InputError& error) {
    throw InputError(error.what());
  } catch (const std::exception& error) {
    throw Error(error.what());
  }
}

}  // namespace tilesmith::api
