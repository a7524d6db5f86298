#ifndef PLEAT_DRIVER_PARSE_H
#define PLEAT_DRIVER_PARSE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace llvm {
class MemoryBuffer;
class SourceMgr;
} // namespace llvm

namespace pleat {

/// What a program may not exceed; see docs/reference/command-line.md.
constexpr int kMaxNesting = 512;
constexpr int64_t kMaxRank = 32;
constexpr int64_t kMaxVectorElements = 65536;
constexpr unsigned kMaxIntegerBits = 4096;
constexpr int64_t kMaxStaticElements = int64_t{1} << 48;

/// Parses and verifies MLIR text or bytecode, which `sources` keeps for diagnostics.
/// Gives null after reporting an error to `context`.
mlir::OwningOpRef<mlir::ModuleOp> parseProgram(std::unique_ptr<llvm::MemoryBuffer> buffer,
                                               llvm::SourceMgr &sources,
                                               mlir::MLIRContext &context);

} // namespace pleat

#endif // PLEAT_DRIVER_PARSE_H
