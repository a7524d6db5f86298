#ifndef PLEAT_DRIVER_REGISTRATION_H
#define PLEAT_DRIVER_REGISTRATION_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace pleat {

/// Adds Pleat's own dialects.
void registerDialects(mlir::DialectRegistry &registry);

/// Makes Pleat's passes and stages available by name.
void registerPasses();

} // namespace pleat

#endif // PLEAT_DRIVER_REGISTRATION_H
