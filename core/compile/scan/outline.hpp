#pragma once

#include <functional>
#include <optional>

#include "core/compile/scan/declarations.hpp"
#include "core/compile/sources.hpp"

namespace tilesmith::scan {

/// The macros and declarations of a source and its own headers. It points into the files that it was made of.
class Outline {
 public:
  struct File {
    std::string_view name, text;
    Lexed lexed;
    std::deque<Declaration> declarations;
  };

  explicit Outline(const FileMap& files);
  Outline(const Outline&) = delete;
  Outline& operator=(const Outline&) = delete;

  const std::deque<File>& files() const { return files_; }
  /// Those of all files.
  const std::vector<std::reference_wrapper<const Declaration>>& declarations() const { return declarations_; }
  const Macros& macros() const { return macros_; }

  /// True if some declaration or macro has this name, in whichever scope.
  bool declares(std::string_view name) const { return declared_.contains(name) || macros_.contains(name); }

  bool opens_namespace(std::string_view name) const { return namespaces_.contains(name); }

  /// The name in `namespace std` that the token at `place` stands for, unless the files declare it
  /// themselves. After `using namespace std`, that may be any word.
  std::optional<std::string_view> standard_name(const TokenList& code, std::size_t place) const;

  /// True if the declaration's head has one of `words`, or a macro that can give one.
  bool head_has(const Declaration& declaration, const Words& words) const;

  bool is_kernel(const Declaration& declaration) const;

  /// The `__global__` functions, with their namespaces.
  std::vector<std::string> kernel_names() const;

  /// True if some variable outside a function is in constant or global memory.
  bool has_device_variable() const;

  /// True if the variable, named with its namespaces, has an initializer wherever it is defined.
  bool initialises(std::string_view variable) const;

 private:
  std::deque<File> files_;
  std::vector<std::reference_wrapper<const Declaration>> declarations_;
  Macros macros_;
  Words declared_, declared_in_std_, namespaces_;
  bool uses_namespace_std_ = false;
};

}  // namespace tilesmith::scan
