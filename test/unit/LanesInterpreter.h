#ifndef PLEAT_TEST_UNIT_LANESINTERPRETER_H
#define PLEAT_TEST_UNIT_LANESINTERPRETER_H

#include <cstdint>
#include <optional>
#include <vector>

namespace mlir {
class Operation;
} // namespace mlir

namespace pleat::test {

/// The lanes of a value in row-major order. An empty lane is poison.
using Lanes = std::vector<std::optional<uint64_t>>;

/// Runs `function` lane by lane on arguments whose lanes all differ, sharing no code with the
/// index maps. Every integer counts as 64 bits wide. Gives the results, then the memref arguments.
std::vector<Lanes> interpret(mlir::Operation *function, int64_t vscale);

} // namespace pleat::test

#endif // PLEAT_TEST_UNIT_LANESINTERPRETER_H
