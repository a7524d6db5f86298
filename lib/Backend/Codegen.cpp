#include "ABI/Json.h"
#include "Backend/Backend.h"
#include "Backend/Effort.h"
#include "Backend/Steps.h"
#include "Backend/Weights.h"
#include "Backend/Wrappers.h"
#include "Support/Steps.h"
#include "Support/VectorLength.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

using namespace llvm;
using mlir::LLVM::LLVMFuncOp;

namespace pleat {
namespace {

constexpr StringLiteral kCInterfacePrefix = "_mlir_ciface_";

Expected<std::unique_ptr<TargetMachine>> createMachine(const Target &target,
                                                       Destination destination) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    InitializeAllTargets();
    InitializeAllTargetMCs();
    InitializeAllAsmPrinters();
    InitializeAllAsmParsers();
  });
  Triple triple(target.triple);
  std::string error;
  const llvm::Target *backend = TargetRegistry::lookupTarget(triple, error);
  if (!backend)
    return createStringError(error);
  // By default, LLVM fuses only the multiply-adds that the IR allows it to.
  TargetOptions options;
  // The JIT has no loader to set up thread-local storage.
  options.EmulatedTLS = destination == Destination::Jit;
  options.MCOptions.AsmVerbose = true;
  if (triple.isRISCV())
    options.MCOptions.ABIName = kRiscVAbi;
  return std::unique_ptr<TargetMachine>(
      backend->createTargetMachine(triple, target.cpu, target.features, options, Reloc::PIC_,
                                   std::nullopt, CodeGenOptLevel::Aggressive));
}

void setAttributes(Module &module, const Target &target) {
  std::string vectorBits = std::to_string(target.vectorBits);
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.addFnAttr(Attribute::NoUnwind);
    function.addFnAttr("target-cpu", target.cpu);
    function.addFnAttr("target-features", target.features);
    // LLVM otherwise keeps to 256 bits on many CPUs that have 512.
    function.addFnAttr("prefer-vector-width", vectorBits);
    function.addFnAttr("min-legal-vector-width", vectorBits);
    // A call spills all vectors, and without a frame pointer LLVM cannot align their slots.
    function.addFnAttr("frame-pointer", "non-leaf");
    // A large frame must not step over the guard page into other memory.
    function.addFnAttr("probe-stack", "inline-asm");
  }
}

/// Gives the C interfaces their names.
DenseSet<GlobalValue *> nameInterfaces(mlir::ModuleOp source, Module &module) {
  DenseSet<GlobalValue *> interfaces;
  for (auto op : source.getOps<LLVMFuncOp>()) {
    auto name = op->getAttrOfType<mlir::StringAttr>(kCInterfaceTag);
    if (!name || op.getName() != (kCInterfacePrefix + name.getValue() + kBodySuffix).str())
      continue;
    Function *function = module.getFunction(op.getName());
    function->setName(kCInterfacePrefix + name.getValue());
    interfaces.insert(function);
  }
  return interfaces;
}

bool usesBFloat(const Module &module) {
  return any_of(module, [](const Function &function) {
    return any_of(instructions(function), [](const Instruction &instruction) {
      return instruction.getType()->getScalarType()->isBFloatTy();
    });
  });
}

/// What `pleat.load` reads.
void addDescription(Module &module, ArrayRef<Signature> functions,
                    const std::optional<Parameters> &parameters, ArrayRef<Target> targets) {
  std::string json;
  raw_string_ostream os(json);
  printSignatures(os, functions, parameters, map_to_vector(targets, std::mem_fn(&Target::cpu)));
  Constant *text = ConstantDataArray::getString(module.getContext(), json);
  module.insertGlobalVariable(new GlobalVariable(text->getType(), /*isConstant=*/true,
                                                 GlobalValue::ExternalLinkage, text,
                                                 "_pleat_signatures"));
}

void allocateFromSpares(Module &module) {
  for (auto [plain, spare] :
       {std::pair("malloc", "__pleat_take"), std::pair("free", "__pleat_give")})
    if (Function *function = module.getFunction(plain); function && function->isDeclaration())
      function->replaceAllUsesWith(
          module.getOrInsertFunction(spare, function->getFunctionType()).getCallee());
}

void recordError(const DiagnosticInfo *info, void *complaints) {
  if (info->getSeverity() != DS_Error)
    return;
  raw_string_ostream os(*static_cast<std::string *>(complaints));
  DiagnosticPrinterRawOStream printer(os);
  info->print(printer);
}

} // namespace

NativeModule::NativeModule() : context(std::make_unique<LLVMContext>()) {
  context->setDiagnosticHandlerCallBack(recordError, &complaints);
}

NativeModule::~NativeModule() = default;

Expected<std::unique_ptr<NativeModule>>
NativeModule::translate(mlir::ModuleOp source, const Target &target, Destination destination,
                        ArrayRef<std::string> libraries, Version version) {
  std::unique_ptr<NativeModule> native(new NativeModule());
  native->target = target;
  native->destination = destination;
  native->version = std::move(version);
  if (Error error = createMachine(target, destination).moveInto(native->machine))
    return error;
  mlir::Builder builder(source);
  source->setAttr(
      mlir::LLVM::LLVMDialect::getDataLayoutAttrName(),
      builder.getStringAttr(native->machine->createDataLayout().getStringRepresentation()));
  source->setAttr(mlir::LLVM::LLVMDialect::getTargetTripleAttrName(),
                  builder.getStringAttr(target.triple));
  native->module = mlir::translateModuleToLLVMIR(source, *native->context, "pleat");
  if (!native->module)
    return createStringError("cannot translate the program to LLVM IR");
  Module &module = *native->module;

  if (weights::hasWeights(source))
    native->weightLinker = std::make_unique<WeightLinker>(source, module, native->version);
  freezeDecisions(module);
  batchChecks(module);
  StringMap<Function *> shapeFunctions;
  SmallVector<Function *> entries;
  for (auto op : source.getOps<mlir::SymbolOpInterface>()) {
    GlobalValue *symbol = module.getNamedValue(op.getName());
    if (symbol && symbol->isDeclaration())
      native->declared.push_back({op.getName().str(), describePlace(op.getLoc())});
    if (op->hasAttr(kStreamingTag))
      cast<Function>(symbol)->addFnAttr(kStreamingTag);
    if (auto name = op->getAttrOfType<mlir::StringAttr>(kShapesTag))
      shapeFunctions[name] = cast<Function>(symbol);
    if (op->hasAttr(kEntryTag)) {
      native->exported.push_back(Signature::ofEntry(op));
      entries.push_back(cast<Function>(symbol));
    }
  }
  // An endless recursion is to run out of stack, and not to become an endless loop.
  if (Function *question = module.getFunction(kHasStackFunction))
    for (User *call : question->users())
      cast<CallInst>(call)->getFunction()->addFnAttr("disable-tail-calls", "true");
  fuseMultiplyAdds(module);
  FallibleVariants variants = propagateFailures(module);
  for (auto op : source.getOps<LLVMFuncOp>())
    if (auto threads = op->getAttrOfType<mlir::IntegerAttr>(kParallelTag))
      launchOnThreads(module.getFunction(op.getName()), threads.getInt(), variants);
  hideDefinitions(module, nameInterfaces(source, module));
  if (destination != Destination::Object)
    callThroughAddresses(module, findImports(target, native->externals(), libraries));
  for (auto [signature, entry] : zip_equal(native->exported, entries))
    if (Error error = addAdapters(signature, entry, shapeFunctions.lookup(signature.name), variants,
                                  destination == Destination::Object && !native->weightLinker)
                          .moveInto(native->adapters.emplace_back()))
      return error;
  if (native->weightLinker)
    if (Error error = native->weightLinker->addAdapters(native->adapters, variants))
      return error;
  setAttributes(module, target);
  describeMachine(module, target);
  chooseStreamingModes(module);
  return native;
}

Error NativeModule::optimize(bool keepsMemory) {
  PipelineTuningOptions tuning;
  tuning.SLPVectorization = true;
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  PassInstrumentationCallbacks filter;
  filter.registerShouldRunOptionalPassCallback(isWorthRunning);
  orderMergedStores(filter);
  PassBuilder builder(machine.get(), tuning, std::nullopt, &filter);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  hideRecursiveArguments(*module);
  builder.buildPerModuleDefaultPipeline(OptimizationLevel::O3).run(*module, modules);
  if (module->getTargetTriple().isAArch64())
    hideDivisorsOfVscale(*module);
  hideSliceIndices(*module);
  hideOuterExtremes(*module);
  convertHalvesThroughFloats(*module);
  spellAlternatingMasks(*module);
  addStreamingRoutines(*module);
  if (keepsMemory)
    allocateFromSpares(*module);

  if (Error error = addWrappers(*module, exported, adapters, weightLinker != nullptr))
    return error;
  if (weightLinker)
    weightLinker->addTable();
  if (destination == Destination::SharedLibrary && version.number == 0)
    addDescription(*module, exported, parameters(), version.targets);
  // Before version 8.1, qemu does not tell that it has RISC-V's vectors.
  bool isTold = !isEmulated() || !module->getTargetTriple().isRISCV();
  requireFeatures(*module, isTold ? machine->getMCSubtargetInfo() : nullptr);
  // Instruction selection may call it.
  if (usesBFloat(*module))
    module->getOrInsertFunction("__truncsfbf2", Type::getBFloatTy(*context),
                                Type::getFloatTy(*context));
  support = pickSupport(*module, exported.size(), destination == Destination::Jit);
  // Asked for with no version, `memcpy` is one from before 2011 that has only SSE2.
  if (destination == Destination::SharedLibrary && module->getTargetTriple().isX86())
    support += "\t.set\tmemcpy, memmove\n";
  setAttributes(*module, target);
  return version.targets.empty() ? Error::success() : chainVersions(*module, version);
}

std::optional<Parameters> NativeModule::parameters() const {
  return weightLinker ? std::optional(weightLinker->parameters) : std::nullopt;
}

bool NativeModule::isEmulated() const {
  return destination == Destination::Jit && isForeign(target);
}

std::string NativeModule::text() {
  module->appendModuleInlineAsm(std::exchange(support, ""));
  std::string text;
  raw_string_ostream(text) << *module;
  return text;
}

Expected<std::string> NativeModule::emit(bool assembly) {
  if (machine->getTargetTriple().isX86() &&
      machine->getMCSubtargetInfo()->checkFeatures("+avx,-avx512f")) {
    storeConstantsAtFullWidth(*module, target);
    hideCutMasks(*module, target);
  }
  if (target.hasMatrixTiles)
    maskBFloatsAsIntegers(*module);
  if (machine->getTargetTriple().isRISCV())
    keepProloguesAtEntry(*module);
  hurryThroughGlue(*module);
  spellSymbols(*module, assembly);
  bool isPatched = isEmulated() && machine->getTargetTriple().isRISCV();
  if (!assembly && !isPatched) {
    module->appendModuleInlineAsm(support);
    return generate(*module, assembly);
  }
  // A reader finds the program's own code first.
  Expected<std::string> text = generate(*module, /*assembly=*/true);
  if (!text)
    return text;
  *text += support;
  if (!isPatched)
    return text;
  Module patched("pleat", *context);
  patched.setTargetTriple(module->getTargetTriple());
  patched.setDataLayout(module->getDataLayout());
  patched.setModuleInlineAsm(avoidTruncatingConversions(*text));
  return generate(patched, assembly);
}

Expected<std::string> NativeModule::generate(Module &code, bool assembly) {
  SmallString<0> bytes;
  raw_svector_ostream os(bytes);
  legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, os, nullptr,
                                   assembly ? CodeGenFileType::AssemblyFile
                                            : CodeGenFileType::ObjectFile))
    return createStringError("this LLVM cannot emit code for " + target.triple);
  passes.run(code);
  if (!complaints.empty())
    return createStringError(complaints);
  return bytes.str().str();
}

std::vector<External> NativeModule::externals() const {
  // The hidden ones are support routines, and the JIT defines the probes of a profile.
  std::vector<External> used;
  copy_if(declared, std::back_inserter(used), [&](const External &external) {
    const GlobalValue *symbol = module->getNamedValue(external.name);
    return symbol && symbol->isDeclaration() && !symbol->use_empty() &&
           !symbol->getName().starts_with("llvm.") && !symbol->hasHiddenVisibility() &&
           (destination != Destination::Jit || !symbol->getName().starts_with("pleat.probe."));
  });
  return used;
}

} // namespace pleat
