#pragma once

#include <algorithm>
#include <set>
#include <string_view>

namespace tilesmith::scan {

using Words = std::set<std::string_view>;

/// The words of a list that spaces separate. They point into it.
inline Words words_in(std::string_view list) {
  Words words;
  while (!list.empty()) {
    const std::size_t end = std::min(list.find(' '), list.size());
    if (end > 0) words.insert(list.substr(0, end));
    list.remove_prefix(std::min(end + 1, list.size()));
  }
  return words;
}

/// The keywords that declarations are made of.
inline bool is_keyword(std::string_view word) {
  static const Words keywords = words_in(
      "alignas asm auto bool char class const consteval constexpr decltype double enum explicit extern false "
      "final "
      "float for friend if inline int long mutable namespace noexcept nullptr operator override return short "
      "signed sizeof static static_assert static_cast struct template true typedef typename union unsigned "
      "using virtual void volatile");
  return keywords.contains(word);
}

}  // namespace tilesmith::scan
