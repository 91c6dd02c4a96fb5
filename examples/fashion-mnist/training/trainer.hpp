#pragma once

#include "../data_set.hpp"
#include "sizes.hpp"

struct Epoch {
  double time_us = 0, loss = 0;  ///< The loss is the mean over its steps.
};

/// Trains `mlp` for one epoch at each of the learning `rates`. An epoch takes the set's whole batches in
/// order.
using Trainer = std::vector<Epoch>(Mlp& mlp, const DataSet& set, const Floats& rates);

Trainer train_on_cpu, train_naive, train_in_f32, train_on_tensor_cores;
