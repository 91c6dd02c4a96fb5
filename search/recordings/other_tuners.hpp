#pragma once

// The results of other tuners. Their files name no family.

#include "core/kernel/reading/field.hpp"
#include "search/recordings/recording.hpp"

namespace tilesmith {

/// The microseconds in a unit that T4 or KTT names.
double read_time_unit(const Field& unit);

/// Fails unless the time is finite and above 0.
double read_time_us(const Field& time, double unit_us);

/// The duration under `key`, or 0 if there is none.
double read_seconds(const Field& table, const std::string& key, double unit_us);

/// Gives the trial its time, or the failure that Kernel Tuner wrote in place of one.
void read_outcome(const Field& time, double unit_us, Trial& trial);

/// These fill an empty `recording`. Its problems are named only if there are several.
void read_kernel_tuner(const Field& root, Recording& recording);
void read_ktt(const Field& root, Recording& recording);

/// Parses a file of results as Python's tuners leave them. NaN and Infinity become null, and a Kernel Tuner
/// cache that was cut short keeps its whole entries. A fault is a Json::exception or an InputError.
Json parse_tolerantly(const std::string& text);

}  // namespace tilesmith
