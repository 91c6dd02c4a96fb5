#pragma once

#include <map>
#include <string>

namespace tilesmith::importing {

double logistic(double x);
double softplus(double x);

/// The definition of each `activation` of a layer, by its name.
const std::map<std::string, double (*)(double)>& activations();

}  // namespace tilesmith::importing
