#pragma once

#include <string>
#include <vector>

namespace tilesmith::test {

/// The bytes that numpy.save gives. `descr` is like "<f4", and `shape` like "(2, 3)".
template <class Element>
std::string npy_file(const std::string& descr, const std::string& shape, const std::vector<Element>& elements,
                     bool fortran_order = false) {
  std::string header = "{'descr': '" + descr + "', 'fortran_order': " + (fortran_order ? "True" : "False") +
                       ", 'shape': " + shape + ", }";
  header.resize(117, ' ');
  return std::string("\x93NUMPY\1\0\x76\0", 10) + header + '\n' +
         std::string(reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(Element));
}

}  // namespace tilesmith::test
