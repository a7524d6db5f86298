#ifndef PLEAT_SUPPORT_SORTING_H
#define PLEAT_SUPPORT_SORTING_H

#include "llvm/ADT/STLExtras.h"

#include <vector>

namespace pleat {

/// Sorts `items` by `key`, and keeps equal ones in their order. GCC 12's `std::stable_sort` does
/// not compile without warnings as C++20.
template <typename Range, typename Key>
void sortBy(Range &&items, Key key) {
  std::vector<std::pair<decltype(key(items[0])), size_t>> order;
  order.reserve(items.size());
  for (size_t number = 0; number < items.size(); ++number)
    order.emplace_back(key(items[number]), number);
  llvm::sort(order);
  std::vector old(std::make_move_iterator(items.begin()), std::make_move_iterator(items.end()));
  for (size_t number = 0; number < order.size(); ++number)
    items[number] = std::move(old[order[number].second]);
}

} // namespace pleat

#endif // PLEAT_SUPPORT_SORTING_H
