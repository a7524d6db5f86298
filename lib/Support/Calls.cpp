#include "Support/Calls.h"

#include "mlir/Analysis/CallGraph.h"
#include "llvm/ADT/SCCIterator.h"

using namespace mlir;

namespace pleat {

SmallVector<OrderedFunction> calleesFirst(ModuleOp module) {
  SmallVector<OrderedFunction> order;
  const CallGraph graph(module);
  for (auto component = llvm::scc_begin(&graph); !component.isAtEnd(); ++component)
    for (const CallGraphNode *node : *component)
      if (!node->isExternal())
        if (auto function = dyn_cast<func::FuncOp>(node->getCallableRegion()->getParentOp()))
          order.push_back({function, component.hasCycle()});
  return order;
}

} // namespace pleat
