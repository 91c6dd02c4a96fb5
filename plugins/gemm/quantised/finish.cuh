// What turns sums into elements of C.
#pragma once

#include "common/device/epilogue.cuh"

using Finish = Epilogue<OUT_DTYPE, Activation::ACTIVATION, HAS_BIAS, Unscaled, LayerOperands>;
