// Pleat's passes. scripts/reference.py writes the manual's page of those that have a name.

#ifndef PLEAT_PASSES_TD
#define PLEAT_PASSES_TD

include "mlir/Pass/PassBase.td"

//===----------------------------------------------------------------------===//
// The abstract and compute dialects
//===----------------------------------------------------------------------===//

def AbstractUnreadPass : Pass<"pleat-abstract-unread", "mlir::ModuleOp"> {
  let summary = "Make abstract the tensors of which only the shape is needed";
  let description = [{
    A use needs only the shape if it asks for a size or the rank, or is an `outs` that a linalg op
    overwrites without reading. What computed such a tensor is erased.
  }];
}

def LowerAbstractPass : Pass<"pleat-lower-abstract", "mlir::ModuleOp"> {
  let summary = "Replace abstract tensors by their sizes";
  let description = [{
    A ranked abstract tensor becomes its dynamic sizes, and an unranked one a `tensor<?xindex>`.
    That changes the signatures of functions that take or return one.
  }];
}

def LowerComputePass : Pass<"pleat-lower-compute"> {
  let summary = "Rewrite compute ops to linalg.generic";
  let description = [{
    An abstract `outs` is materialized, and for a reduction filled with its identity.
  }];
}

def TileComputePass : Pass<"pleat-tile-compute"> {
  let summary = "Cut compute ops into tiles, with scf.for";
  let description = [{
    The loops are the output's indices, and then the reduced ones in order of first appearance. The
    reduction loops are innermost, and carry the partial results of one tile.
  }];
  let options = [
    ListOption<"sizes", "sizes", "int64_t", "For each loop in order; 0 leaves a loop whole">,
  ];
}

def NoFloatPass : Pass<"pleat-no-float", "mlir::ModuleOp"> {
  let summary = "Refuse a program that needs floating point";
  let description = [{
    Names the first value with floating-point or complex floating-point elements. Run it after
    `--pleat-load`, which drops the functions that nothing calls.
  }];
}

//===----------------------------------------------------------------------===//
// The lanes dialect
//===----------------------------------------------------------------------===//

class LanesPass<string name> : Pass<name> {
  let dependentDialects = [
    "pleat::lanes::LanesDialect", "mlir::affine::AffineDialect", "mlir::arith::ArithDialect",
    "mlir::math::MathDialect", "mlir::memref::MemRefDialect", "mlir::tensor::TensorDialect",
    "mlir::ub::UBDialect", "mlir::vector::VectorDialect",
  ];
}

def CanonicalizeLanesPass : LanesPass<"pleat-canonicalize"> {
  let summary = "Bring vector data movement to its canonical form";
  let description = [{
    Composes each chain of reshapes, transposes, broadcasts and slices into one index map, and
    writes that with the fewest ops.

    ```mlir
    %t = vector.transpose %v, [1, 0] : vector<2x3xf32> to vector<3x2xf32>
    %r = vector.extract_strided_slice %t {offsets = [0, 1], sizes = [3, 1], strides = [1, 1]}
        : vector<3x2xf32> to vector<3x1xf32>
    %s = vector.shape_cast %r : vector<3x1xf32> to vector<3xf32>
    // becomes
    %s = vector.extract %v[1] : vector<3xf32> from vector<2x3xf32>
    ```
  }];
}

def LanesToVectorPass : LanesPass<"pleat-lanes-to-vector"> {
  let summary = "Rewrite the lanes dialect with ops of the vector dialect";
  let description = [{
    Leaves only upstream's ops, for a pipeline of your own.
  }];
}

def UnrollPass : LanesPass<"pleat-unroll"> {
  let summary = "Cut vectors into tiles of a native shape, through every reshape";
  let description = [{
    Each tile of a movement becomes a movement of the few tiles that it reads. Scalable dimensions,
    ops under `vector.mask` and constant masks stay whole.
  }];
  let options = [
    ListOption<"nativeShape", "native-shape", "int64_t", "The sizes of a tile's last dimensions">,
  ];
}

def VectorizeReshapesPass : LanesPass<"pleat-vectorize-reshapes"> {
  let summary = "Vectorize static tensor.expand_shape and collapse_shape, keeping their groups";
  let description = [{
    Each becomes a read, the `lanes` op with the same groups, and a write.
  }];
}

//===----------------------------------------------------------------------===//
// Math and registers
//===----------------------------------------------------------------------===//

def ExpandMathPass : Pass<"pleat-expand-math"> {
  let summary = "Expand the ops of the math dialect inline, to within 3.5 ULP or 1 ULP";
  let description = [{
    Runs on a module, as it adds functions. The options say what the target does in one instruction.
  }];
  let dependentDialects = [
    "mlir::arith::ArithDialect", "mlir::func::FuncDialect", "mlir::linalg::LinalgDialect",
    "mlir::math::MathDialect", "mlir::memref::MemRefDialect", "mlir::scf::SCFDialect",
    "mlir::tensor::TensorDialect", "mlir::vector::VectorDialect",
  ];
  let options = [
    Option<"precise", "precise", "bool", "false", "Err by at most 1 ULP, in place of 3.5">,
    Option<"hasFMA", "fma", "bool", "true", "The target has a fused multiply-add">,
    Option<"hasRounding", "rounding", "bool", "true",
           "The target rounds to whole numbers in one instruction">,
    Option<"hasGather", "gather", "bool", "false",
           "The target is quick to read a table in each lane">,
  ];
}

class RegistersPass<string name, list<Option> more = []> : Pass<name, "mlir::ModuleOp"> {
  let dependentDialects = [
    "pleat::registers::RegistersDialect", "pleat::lanes::LanesDialect", "mlir::arith::ArithDialect",
    "mlir::bufferization::BufferizationDialect", "mlir::LLVM::LLVMDialect",
    "mlir::math::MathDialect", "mlir::memref::MemRefDialect", "mlir::scf::SCFDialect",
    "mlir::tensor::TensorDialect", "mlir::ub::UBDialect", "mlir::vector::VectorDialect",
  ];
  let options = [
    Option<"target", "target", "std::string", [{"native"}], "As for pleat --target">,
    Option<"cpu", "cpu", "std::string", "", "An LLVM CPU name">,
    Option<"strictFP", "strict-fp", "bool", "false", "Keep the source's order and roundings">,
  ] # more;
}

def AssignLayoutsPass : RegistersPass<"pleat-assign-layouts"> {
  let summary = "Choose how each vector lies in registers, and show it in the IR";
  let description = [{
    The first half of `--pleat-lower-to-registers`. The layouts appear as `registers.relayout` ops.
  }];
}

def LowerToRegistersPass : RegistersPass<"pleat-lower-to-registers", [
    Option<"warnShuffles", "warn-shuffles", "bool", "false",
           "Warn of each movement that is not free">]> {
  let summary = "Lower all vectors to scalars and to 1-D vectors that fit a register";
  let description = [{
    Takes every op of the `vector` and `lanes` dialects, with elements of any width. It chooses the
    layouts that make the movements cheapest, and emits only the shuffles that those still need.
  }];
}

def ClassifyMovementPass : Pass<"pleat-classify-movement"> {
  let summary = "Remark on what each movement takes on a machine with given registers";
  let description = [{
    The machine tiles the last two dimensions of every value with its registers. The IR is unchanged.
  }];
  let options = [
    Option<"shape", "register", "std::string", "", "The shape of a register, such as 4x4">,
  ];
}

//===----------------------------------------------------------------------===//
// Parts of stages, which have no name on the command line and promise nothing to users
//===----------------------------------------------------------------------===//

class InternalPass<string op = ""> : Pass<"", op>;

// One that its stage constructs, with a part of the CodegenOptions.
class ConfiguredPass<string op> : InternalPass<op> {
  let constructor = "create" # NAME # "(options)";
}

def StepPass : ConfiguredPass<"mlir::ModuleOp"> {
  let summary = "Run one function on the module, under the name that addStep gives it";
  let dependentDialects = [
    "mlir::affine::AffineDialect", "mlir::arith::ArithDialect",
    "mlir::bufferization::BufferizationDialect", "mlir::cf::ControlFlowDialect",
    "mlir::func::FuncDialect", "mlir::LLVM::LLVMDialect", "mlir::linalg::LinalgDialect",
    "mlir::math::MathDialect", "mlir::memref::MemRefDialect", "mlir::scf::SCFDialect",
    "mlir::tensor::TensorDialect", "mlir::ub::UBDialect", "mlir::vector::VectorDialect",
  ];
}

def MergeEqualOpsPass : InternalPass {
  let summary = "Eliminate common subexpressions";
}

def NormalizePass : ConfiguredPass<"mlir::func::FuncOp"> {
  let summary = "Leave only the linalg ops that are formulas, and resolve sizes to the inputs'";
  let dependentDialects = [
    "pleat::kernel::KernelDialect", "mlir::affine::AffineDialect", "mlir::arith::ArithDialect",
    "mlir::cf::ControlFlowDialect", "mlir::linalg::LinalgDialect", "mlir::math::MathDialect",
    "mlir::memref::MemRefDialect", "mlir::scf::SCFDialect", "mlir::tensor::TensorDialect",
  ];
}

def RoundSharedProductsPass : InternalPass<"mlir::func::FuncOp"> {
  let summary = "Keep a product that has several readers from being fused into a sum";
}

def FormGroupsPass : InternalPass<"mlir::func::FuncOp"> {
  let summary = "Gather neighbouring tensor ops into kernel.group ops";
  let dependentDialects = [
    "pleat::kernel::KernelDialect", "mlir::arith::ArithDialect", "mlir::tensor::TensorDialect",
  ];
}

def ChooseThreadedLoopsPass : ConfiguredPass<"mlir::func::FuncOp"> {
  let summary = "Make sequential the program's own parallel loops that are not worth threads";
  let dependentDialects = [
    "mlir::arith::ArithDialect", "mlir::linalg::LinalgDialect", "mlir::memref::MemRefDialect",
    "mlir::scf::SCFDialect", "mlir::vector::VectorDialect",
  ];
}

def EmitKernelsPass : ConfiguredPass<"mlir::ModuleOp"> {
  let summary = "Replace each group, and each linalg op on memrefs, by the loops of its plan";
  let dependentDialects = [
    "mlir::affine::AffineDialect", "mlir::arith::ArithDialect", "mlir::cf::ControlFlowDialect",
    "mlir::func::FuncDialect", "mlir::linalg::LinalgDialect", "mlir::LLVM::LLVMDialect",
    "mlir::memref::MemRefDialect", "mlir::scf::SCFDialect", "mlir::ub::UBDialect",
    "mlir::vector::VectorDialect",
  ];
}

def PlanScratchPass : InternalPass<"mlir::func::FuncOp"> {
  let summary = "Allocate each temporary outside the loops that its size does not depend on";
}

def DispatchPass : ConfiguredPass<"mlir::ModuleOp"> {
  let summary = "Outline the kernels of a GPU, and describe what its host does";
  let dependentDialects = [
    "mlir::affine::AffineDialect", "mlir::arith::ArithDialect", "mlir::cf::ControlFlowDialect",
    "mlir::complex::ComplexDialect", "mlir::func::FuncDialect", "mlir::gpu::GPUDialect",
    "mlir::memref::MemRefDialect", "mlir::scf::SCFDialect", "mlir::ub::UBDialect",
    "mlir::vector::VectorDialect",
  ];
}

def ConvertToSpirvPass : ConfiguredPass<"mlir::ModuleOp"> {
  let summary = "Convert the kernels to the SPIR-V dialect";
  let dependentDialects = [
    "mlir::arith::ArithDialect", "mlir::cf::ControlFlowDialect", "mlir::complex::ComplexDialect",
    "mlir::func::FuncDialect", "mlir::math::MathDialect", "mlir::memref::MemRefDialect",
    "mlir::scf::SCFDialect", "mlir::spirv::SPIRVDialect", "mlir::ub::UBDialect",
    "mlir::vector::VectorDialect",
  ];
}

#endif // PLEAT_PASSES_TD
