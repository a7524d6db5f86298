#ifndef PLEAT_DIALECT_ABSTRACT_ALWAYSINLINE_H
#define PLEAT_DIALECT_ABSTRACT_ALWAYSINLINE_H

#include "mlir/Transforms/InliningUtils.h"

namespace pleat::abstract {

/// For a dialect whose ops mean the same in any function.
struct AlwaysInline : mlir::DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(mlir::Operation *, mlir::Region *, bool, mlir::IRMapping &) const final {
    return true;
  }
};

} // namespace pleat::abstract

#endif // PLEAT_DIALECT_ABSTRACT_ALWAYSINLINE_H
