#include "Layout/RegisterLayout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace pleat {

RegisterLayout RegisterLayout::ofRuns(ArrayRef<int64_t> order, int64_t run, int64_t lanes,
                                      Tail tail) {
  RegisterLayout layout{{lanes}};
  for (; !order.empty(); order = order.drop_front(std::min<size_t>(run, order.size()))) {
    ArrayRef<int64_t> elements = order.take_front(run);
    int64_t length = std::ssize(elements);
    for (int64_t start = 0; start < length; start += lanes) {
      bool overlaps = tail == Tail::Overlapping && length >= lanes && start + lanes > length;
      append_range(layout.slots,
                   elements.drop_front(overlaps ? length - lanes : start).take_front(lanes));
    }
    layout.slots.resize(alignTo(layout.slots.size(), lanes), padding);
  }
  return layout;
}

RegisterLayout RegisterLayout::flat(int64_t elements, int64_t lanes) {
  return ofRuns(to_vector(seq(elements)), elements,
                std::min<int64_t>(lanes, PowerOf2Ceil(elements)), Tail::Padded);
}

RegisterLayout RegisterLayout::tiled(ArrayRef<int64_t> shape, ArrayRef<int64_t> registerShape) {
  auto fromEnd = [](ArrayRef<int64_t> sizes, size_t back) {
    return back < sizes.size() ? sizes[sizes.size() - 1 - back] : 1;
  };
  int64_t rows = fromEnd(shape, 1);
  int64_t columns = fromEnd(shape, 0);
  int64_t tileRows = fromEnd(registerShape, 1);
  int64_t tileColumns = fromEnd(registerShape, 0);
  RegisterLayout layout{to_vector<2>(registerShape)};
  for (int64_t plane = 0, end = product_of(shape); plane < end; plane += rows * columns)
    for (int64_t top = 0; top < rows; top += tileRows)
      for (int64_t left = 0; left < columns; left += tileColumns)
        for (int64_t row : seq(top, top + tileRows))
          for (int64_t column : seq(left, left + tileColumns))
            layout.slots.push_back(row < rows && column < columns ? plane + row * columns + column
                                                                  : padding);
  return layout;
}

int64_t RegisterLayout::getLanes() const { return product_of(registerShape); }

int64_t RegisterLayout::countRegisters() const { return std::ssize(slots) / getLanes(); }

ArrayRef<int64_t> RegisterLayout::getRegister(int64_t number) const {
  return ArrayRef(slots).slice(number * getLanes(), getLanes());
}

RegisterLayout RegisterLayout::withLanes(int64_t lanes) const {
  return ofRuns(slots, std::ssize(slots), lanes, Tail::Padded);
}

int64_t RegisterLayout::findMissing(int64_t elements) const {
  // One more element than there are slots is sure to be missing.
  std::vector<bool> isHeld(std::min(elements, std::ssize(slots) + 1));
  for (int64_t element : slots)
    if (element != padding && element < std::ssize(isHeld))
      isHeld[element] = true;
  auto missing = find(isHeld, false);
  return missing == isHeld.end() ? padding : missing - isHeld.begin();
}

std::vector<std::string> RegisterLayout::draw(function_ref<std::string(int64_t)> name) const {
  std::vector<std::string> names;
  size_t width = 1;
  for (int64_t element : slots)
    width = std::max(width, names.emplace_back(element == padding ? "." : name(element)).size());
  std::vector<std::string> lines;
  for (auto [slot, text] : enumerate(names)) {
    if (slot % getLanes() == 0)
      lines.emplace_back("[");
    else
      lines.back() += slot % registerShape.back() == 0 ? " | " : " ";
    lines.back() += std::string(width - text.size(), ' ') + text;
    if ((slot + 1) % getLanes() == 0)
      lines.back() += "]";
  }
  return lines;
}

} // namespace pleat
