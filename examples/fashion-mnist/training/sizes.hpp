#pragma once

// The sizes of a step, for the host and the kernels. step.toml has the same ones.

constexpr int kBatch = 128, kHidden = 128, kScores = 10;

/// A row of 784 pixels goes on with a 1 and then zeros. So the hidden layer's bias is a column of its
/// weights, and needs no kernel of its own.
constexpr int kPixels = 784, kInputs = 800;
