#ifndef PLEAT_MATH_TABLE_H
#define PLEAT_MATH_TABLE_H

#include <initializer_list>

namespace pleat::formula {

/// The number `high + low`. Where `low` is zero, one word is all the precision it needs.
struct Constant {
  double high;
  double low = 0;
};

/// A list of constants, such as a polynomial's coefficients from the lowest power up, in a variant
/// for each format. `precise` serves double-word arithmetic in f64; if it is empty, `f64` does.
struct Table {
  std::initializer_list<Constant> f32;
  std::initializer_list<Constant> f64;
  std::initializer_list<Constant> precise = {};
};

/// A quotient of polynomials. A variant with no terms below is a plain polynomial.
struct Ratio {
  Table above;
  Table below;
};

} // namespace pleat::formula

#endif // PLEAT_MATH_TABLE_H
