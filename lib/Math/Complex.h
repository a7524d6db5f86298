// Complex functions in real arithmetic and `math` ops. Each errs by a few ULP of its result's
// magnitude, overflows only where that does, and has the special values of C's Annex G.

#ifndef PLEAT_MATH_COMPLEX_H
#define PLEAT_MATH_COMPLEX_H

#include "Math/Real.h"

namespace pleat::formula {

struct Complex {
  Real re, im;
};

Complex operator+(Complex z, Complex w);
Complex operator-(Complex z, Complex w);
/// By the schoolbook, so an infinite factor may give NaN.
Complex operator*(Complex z, Complex w);
Complex operator/(Complex z, Complex w);

Real magnitude(Complex z);
Real angle(Complex z);

/// The function of one operand that the `complex` dialect calls `name`, or null.
using ComplexFunction = Complex (*)(Complex);
ComplexFunction complexFunction(llvm::StringRef name);

Complex complexAtan2(Complex y, Complex x);
Complex complexPower(Complex z, Complex w);
Complex complexPower(Complex z, const llvm::APInt &exponent);

} // namespace pleat::formula

#endif // PLEAT_MATH_COMPLEX_H
