// The steps of the backend, in the order in which they run.

#ifndef PLEAT_BACKEND_STEPS_H
#define PLEAT_BACKEND_STEPS_H

#include "ABI/Signature.h"
#include "pleat/Target/Target.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"

namespace llvm {
class PassInstrumentationCallbacks;
class CallInst;
class Function;
class GlobalValue;
class IRBuilderBase;
class MCSubtargetInfo;
class Module;
class Value;
} // namespace llvm

namespace pleat {

struct Import;

/// Ends the name of each function that the program defines.
constexpr llvm::StringLiteral kBodySuffix = ".body";

/// Is part of the name of each outlined body of a parallel loop.
constexpr llvm::StringLiteral kParallelSuffix = ".parallel";

/// On the outlined body of a parallel loop, with the most threads that it may use. It takes a chunk
/// number, the number of chunks, and the values that the loop used. Its one call has the number of
/// iterations for that of chunks, and stands for running them all, in chunks of any size.
constexpr llvm::StringLiteral kParallelTag = "pleat.parallel";

/// `pleat.check(i1 holds, ptr failure)` stands for leaving the exported function unless `holds`.
/// A failure is a string whose first byte is its `Status` and whose rest is its message.
constexpr llvm::StringLiteral kCheckFunction = "pleat.check";

/// `i1 __pleat_has_stack(i64 bytes)`, of Support/Stack.c.
constexpr llvm::StringLiteral kHasStackFunction = "__pleat_has_stack";

/// What the size of a frame with scalable vectors is reckoned by.
constexpr int64_t kAssumedVscale = 16;

/// Moves each outermost parallel loop without reductions into a function tagged `kParallelTag`.
mlir::LogicalResult outlineParallelLoops(mlir::ModuleOp module, const CodegenOptions &options);

/// Moves small buffers from the heap to the stack, and keeps the stack from overflowing.
void planStack(mlir::ModuleOp module);

/// Calls a support routine, which is declared on first use.
mlir::Value callSupport(mlir::ImplicitLocOpBuilder &b, llvm::StringRef name, mlir::Type result,
                        mlir::Value argument);

/// Runs on the LLVM dialect.
void spellLargeConstantsAsBytes(mlir::ModuleOp module);

/// Rewrites the ops that have no direct conversion with ops that have.
void expandOps(mlir::ModuleOp module);

/// Turns the atomic updates that LLVM lacks into ones that compare and exchange an integer.
void expandAtomics(mlir::ModuleOp module);

/// For each function that can fail, its variant with a last parameter `ptr failure`, through which
/// it stores a failure before it returns early.
using FallibleVariants = llvm::DenseMap<llvm::Function *, llvm::Function *>;

/// Lowers `kCheckFunction`. A function that can fail moves to its variant, which its callers then
/// call; the original aborts on failure.
FallibleVariants propagateFailures(llvm::Module &module);

/// Has the buffers of these calls of `malloc` listed at run time until they are freed, where that
/// is safe. Gives the functions that may own one, which must free their share if they fail.
llvm::DenseSet<llvm::Function *> listRoamingBuffers(llvm::ArrayRef<llvm::CallInst *> allocations);

/// Lets long runs of checks share a branch.
void batchChecks(llvm::Module &module);

/// Freezes what could make an address, a branch or a divisor poison or undefined.
void freezeDecisions(llvm::Module &module);

/// Turns the call of an outlined loop body into a launch on at most `threads` threads.
void launchOnThreads(llvm::Function *body, int64_t threads, const FallibleVariants &variants);

/// Fuses each product that may be fused into its sum, and leaves LLVM free to fuse no other.
void fuseMultiplyAdds(llvm::Module &module);

/// Keeps the program's own symbols from meeting those of its host.
void hideDefinitions(llvm::Module &module, const llvm::DenseSet<llvm::GlobalValue *> &exported);

/// Has each use of an import load its address, which Support/Imports.c sets.
void callThroughAddresses(llvm::Module &module, llvm::ArrayRef<Import> imports);

/// Lists for Support/Features.c what `cpu` has and others lack. Null asks for nothing.
void requireFeatures(llvm::Module &module, const llvm::MCSubtargetInfo *cpu);

/// Gives the assembly of the support routines that `module` declares, and defines what they need.
/// Their symbols are local, unless `keepsGlobals`. Runs after LLVM's optimizer.
std::string pickSupport(llvm::Module &module, size_t exports, bool keepsGlobals);

/// Passes floats in their own registers, as Linux does.
constexpr llvm::StringLiteral kRiscVAbi = "lp64d";

/// Adds the attributes of the target's calling convention, and of its range of `vscale`.
void describeMachine(llvm::Module &module, const Target &target);

/// Turns the attribute `kStreamingTag` of functions into those that LLVM knows.
void chooseStreamingModes(llvm::Module &module);

/// Adds the routines that code in streaming mode calls.
void addStreamingRoutines(llvm::Module &module);

/// Passes an integer of up to 64 bits through an empty piece of assembly.
llvm::Value *hideInteger(llvm::IRBuilderBase &b, llvm::Value *integer);

/// Keeps LLVM's instruction selection from taking SVE's `vscale` for a power of two, and so from
/// turning a remainder into a mask. Runs after LLVM's optimizer, which adds remainders of its own.
void hideDivisorsOfVscale(llvm::Module &module);

/// LLVM 22 forgets to put a constant number of a tile's row or column into its register. Runs after
/// LLVM's optimizer.
void hideSliceIndices(llvm::Module &module);

/// Runs after LLVM's optimizer.
void convertHalvesThroughFloats(llvm::Module &module);

/// Strength reduction would compute an outer loop's minima again in each step of an inner one,
/// which slows a product's tile by a third.
void hideOuterExtremes(llvm::Module &module);

/// LLVM's optimizer writes a scalable mask whose lanes alternate as a cast of 2-bit integers, for
/// which it has no instructions.
void spellAlternatingMasks(llvm::Module &module);

/// The same RISC-V code without `vfcvt.rtz` and its kin, on which qemu crashes before version 8.1.
/// Each sets the rounding mode instead.
std::string avoidTruncatingConversions(llvm::StringRef assembly);

/// LLVM moves a prologue down to its first need, where on RISC-V the probes of a frame with vectors
/// overwrite live registers. Runs after LLVM's optimizer, which it would hinder.
void keepProloguesAtEntry(llvm::Module &module);

struct Version;

/// Has each exported function serve as `version` says. Runs once all are defined.
llvm::Error chainVersions(llvm::Module &module, const Version &version);

/// Gives local symbols plain names, and hides those that assembly text could not spell.
void spellSymbols(llvm::Module &module, bool forAssembler);

/// Makes vector arithmetic read its constants from memory at the width of a register. Left alone,
/// LLVM stores one lane, and once registers run out AVX needs a broadcast for every use, which
/// nearly doubles a polynomial's instructions. Runs after LLVM's optimizer, which would undo it.
void storeConstantsAtFullWidth(llvm::Module &module, const Target &target);

/// Keeps instruction selection from seeing the lanes of a load's mask that is cut from a wider one,
/// or will be. Runs after LLVM's optimizer.
void hideCutMasks(llvm::Module &module, const Target &target);

/// Makes masked loads and stores of bf16 move their bits. Runs after LLVM's optimizer.
void maskBFloatsAsIntegers(llvm::Module &module);

/// Keeps LLVM from taking an argument that a function passes on to itself for a constant.
void hideRecursiveArguments(llvm::Module &module);

/// Mends the order of the instructions that SROA leaves.
void orderMergedStores(llvm::PassInstrumentationCallbacks &callbacks);

} // namespace pleat

#endif // PLEAT_BACKEND_STEPS_H
