// The values that an outlined loop body uses travel to its threads in one record.

#include "Backend/Steps.h"
#include "Support/VectorLength.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

namespace pleat {
namespace {

/// The number of the chunk and that of all chunks.
constexpr unsigned kChunkParameters = 2;

/// A memref is five parameters or more, of which a body mostly needs one.
SmallVector<unsigned> findCaptures(Function &body, unsigned parameters) {
  for (BasicBlock &block : reverse(body))
    SimplifyInstructionsInBlock(&block);
  return filter_to_vector(seq(kChunkParameters, parameters),
                          [&](unsigned index) { return !body.getArg(index)->use_empty(); });
}

/// Defines a `Chunk`, as Support/Pool.h has it.
Function *defineChunk(Function &body, StructType *record, ArrayRef<unsigned> captures,
                      bool canFail) {
  IRBuilder<> b(body.getContext());
  Function *chunk = Function::Create(
      FunctionType::get(b.getVoidTy(), {b.getPtrTy(), b.getInt64Ty(), b.getInt64Ty(), b.getPtrTy()},
                        false),
      GlobalValue::InternalLinkage, body.getName() + ".chunk", body.getParent());
  b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", chunk));
  SmallVector<Value *> arguments{chunk->getArg(1), chunk->getArg(2)};
  for (Type *type : body.getFunctionType()->params().drop_front(kChunkParameters))
    arguments.push_back(PoisonValue::get(type));
  for (auto [field, index] : enumerate(captures))
    arguments[index] = b.CreateLoad(record->getElementType(field),
                                    b.CreateStructGEP(record, chunk->getArg(0), field));
  if (canFail)
    arguments.back() = chunk->getArg(3);
  CallInst *call = b.CreateCall(&body, arguments);
  // A body that streams must stay apart.
  if (!body.hasFnAttribute(kStreamingTag))
    call->addFnAttr(Attribute::AlwaysInline);
  b.CreateRetVoid();
  return chunk;
}

} // namespace

void launchOnThreads(Function *body, int64_t threads, const FallibleVariants &variants) {
  Function *callee = variants.lookup_or(body, body);
  bool canFail = callee != body;
  SmallVector<CallInst *> calls;
  for (User *user : callee->users())
    if (cast<CallInst>(user)->getFunction() != body)
      calls.push_back(cast<CallInst>(user));
  IRBuilder<> b(body->getContext());
  SmallVector<unsigned> captures = findCaptures(*callee, body->arg_size());
  auto *type = StructType::get(b.getContext(), map_to_vector(captures, [&](unsigned index) {
                                 return body->getArg(index)->getType();
                               }));
  Function *chunk = defineChunk(*callee, type, captures, canFail);

  FunctionCallee launch = body->getParent()->getOrInsertFunction(
      "__pleat_parallel", b.getVoidTy(), b.getPtrTy(), b.getPtrTy(), b.getInt64Ty(), b.getInt64Ty(),
      b.getPtrTy());
  for (CallInst *call : calls) {
    b.SetInsertPointPastAllocas(call->getFunction());
    Value *record = b.CreateAlloca(type);
    b.SetInsertPoint(call);
    // Volatile, as LLVM would take long to find that it gains nothing by merging these.
    for (auto [field, index] : enumerate(captures))
      b.CreateStore(call->getArgOperand(index), b.CreateStructGEP(type, record, field),
                    /*isVolatile=*/true);
    Value *slot =
        canFail ? call->getArgOperand(call->arg_size() - 1) : Constant::getNullValue(b.getPtrTy());
    b.CreateCall(launch, {chunk, record, call->getArgOperand(1), b.getInt64(threads), slot});
    call->eraseFromParent();
  }
}

} // namespace pleat
