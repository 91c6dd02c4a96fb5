// Reads where tensors lie and how often they have changed, straight from PyTorch's objects.
// python/tilesmith/backend/fingerprints.py finds the offsets, and tests them before it uses them.
#include <cstring>
#include <span>

#include "python/native/requests.hpp"

namespace tilesmith::python {

struct FingerprintRecipe {
  std::uint64_t impl;                      ///< In a Python tensor.
  std::uint64_t storage, offset, counter;  ///< In a TensorImpl.
  std::uint64_t data;                      ///< In a StorageImpl.
  std::uint64_t version;                   ///< In a version counter.
  std::uint64_t count;                     ///< So many offsets of tensors in the tuple follow the recipe.
};

namespace {

template <class Field = const char*>
Field field_at(const char* object, std::uint64_t offset) {
  Field field{};
  if (object != nullptr) std::memcpy(&field, object + offset, sizeof field);
  return field;
}

}  // namespace

/// The caller holds Python's lock.
TILESMITH_FOR_PYTHON std::uint64_t tilesmith_python_fingerprint(const char* tuple,
                                                                const FingerprintRecipe* recipe) {
  std::uint64_t hash = 0;
  for (const std::uint64_t item :
       std::span(reinterpret_cast<const std::uint64_t*>(recipe + 1), recipe->count)) {
    const char* const impl = field_at(field_at(tuple, item), recipe->impl);
    const auto data = field_at<std::uint64_t>(field_at(impl, recipe->storage), recipe->data);
    const auto offset = field_at<std::uint64_t>(impl, recipe->offset);
    const auto version = field_at<std::uint32_t>(field_at(impl, recipe->counter), recipe->version);
    hash = (hash + data + offset * 0x9E3779B97F4A7C15U + version * 0xC2B2AE3D27D4EB4FU) * 0xD6E8FEB86659FD93U;
    hash ^= hash >> 32;
  }
  return hash;
}

}  // namespace tilesmith::python
