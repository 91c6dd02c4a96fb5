#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <sstream>

namespace tilesmith {

/// Checks a RapidCheck property on the same cases in every run, so that a failure always repeats.
template <typename Property>
void check_seeded_property(int cases, Property property) {
  rc::detail::TestParams params;
  params.seed = 1;
  params.maxSuccess = cases;
  const rc::detail::TestResult result =
      rc::detail::checkTestable(property, rc::detail::TestMetadata{}, params);
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << report.str();
}

}  // namespace tilesmith
