#ifndef PLEAT_DIALECT_LANES_SHIELD_H
#define PLEAT_DIALECT_LANES_SHIELD_H

#include "mlir/Pass/Pass.h"

namespace pleat::lanes {

/// Writes `vector`'s movement ops as views, in place. Upstream's passes fold the ops that they
/// meet, even in a conversion, and the folders of these ops break some valid programs.
std::unique_ptr<mlir::Pass> createShieldPass();

} // namespace pleat::lanes

#endif // PLEAT_DIALECT_LANES_SHIELD_H
