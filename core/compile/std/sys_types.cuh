// The short type names of <sys/types.h>.
#pragma once

using ushort = unsigned short;
using uint = unsigned int;
using ulong = unsigned long;
using ssize_t = long;
