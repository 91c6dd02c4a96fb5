// What device code can use of <cstdio> and <stdio.h>.
#pragma once

namespace std {
using ::printf;
}  // namespace std
