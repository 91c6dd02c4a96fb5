#pragma once

#include <map>

#include "core/expression/residual.hpp"
#include "core/runtime/formulas.hpp"

namespace tilesmith {

namespace runtime = tilesmith_export;

/// Adds expressions to the runtime's Formulas. It folds constants, and adds nothing twice.
class Terms {
 public:
  using Term = runtime::Term;

  explicit Terms(runtime::Formulas& formulas) : formulas_(formulas) {}

  Term constant(runtime::Number number);
  Term apply(runtime::Operation operation, std::vector<Term> operands);
  /// Its variables are "alignment", "length", and the first size under any other name.
  Term of(const Residual& residual);
  Term product(std::int64_t first, std::vector<Term> factors);

  /// Null unless it is a constant.
  const runtime::Number* value(Term term) const;

 private:
  runtime::Formulas& formulas_;
  std::map<std::string, Term> known_;  ///< By the bytes of a constant or of a step.
};

}  // namespace tilesmith
