#pragma once

#include <bit>
#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <tilesmith/tilesmith.hpp>

#include "core/base/json.hpp"
#include "core/kernel/terms.hpp"
#include "core/runtime/driver.hpp"

// What the Python package asks of this library. It is built with the package, so none of this is stable.

#define TILESMITH_FOR_PYTHON extern "C" [[gnu::visibility("default")]]

namespace tilesmith::python {

struct Request {
  Json fields;
  std::function<void(const api::Progress&)> on_progress;
  std::stop_token stop;

  /// Leaves `value` alone if the field is absent or null.
  template <class T>
  void read(const char* key, T& value) const {
    if (fields.contains(key) && !fields[key].is_null()) value = fields[key].get<T>();
  }
  template <class T>
  void read(const char* key, std::optional<T>& value) const {
    if (fields.contains(key) && !fields[key].is_null()) value = fields[key].get<T>();
  }
  std::filesystem::path path(const char* key) const { return fields.at(key).get<std::string>(); }
};

/// Python owns an object through this, until it calls `tilesmith_python_release`.
using Reference = std::shared_ptr<void>;

/// The address of a new Reference.
inline std::uint64_t lend(Reference object) {
  return reinterpret_cast<std::uintptr_t>(new Reference(std::move(object)));
}

template <class T>
T* pointer_in(const Json& address) {
  return std::bit_cast<T*>(address.get<std::uint64_t>());
}

template <class T>
std::shared_ptr<T> borrowed(const Json& address) {
  return std::static_pointer_cast<T>(*pointer_in<Reference>(address));
}

api::TuneOptions tune_options(const Request& request);

// In jobs.cpp.
Json tune(const Request& request);
Json check(const Request& request);
Json export_library(const Request& request);

// In handles.cpp.
Json load(const Request& request);

// In parts.cpp.
Json check_search(const Request& request);
Json find_uncovered(const Request& request);
Json import_part(const Request& request);
Json recall(const Request& request);
Json remember(const Request& request);
Json tune_part(const Request& request);

// In engine.cpp.
Json load_engine(const Request& request);

}  // namespace tilesmith::python
