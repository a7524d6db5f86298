#include "Plan/Cpu/Layouts.h"

#include "Analysis/Strides.h"
#include "Plan/Cpu/Product.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

/// A dimension this long makes good use of the lanes, whatever is left over.
constexpr int64_t kAmpleExtent = 16;

bool isDivided(const Index &index) {
  return llvm::any_of(index.getTerms(), [](Index::Term term) {
    return !term.atom->vars.empty() && (term.atom->kind == Atom::Quotient ||
                                        isDivided(term.atom->left) || isDivided(term.atom->right));
  });
}

/// The dimension along which `var` moves `store` a step at a time.
std::optional<unsigned> findDimension(const Store &store, Var var) {
  for (auto [dim, index] : llvm::enumerate(store.indices))
    if (index.strideOf(var) == 1)
      return dim;
  return std::nullopt;
}

class LayoutChooser {
public:
  LayoutChooser(const Planning &planning, ArrayRef<StageFacts> facts)
      : planning(planning), program(planning.program) {
    for (const StageFacts &each : facts) {
      for (const Access &access : each.accesses) {
        reads[access.buffer] += !!access.load;
        // Quotients cancel in an address only if the dimensions that they split stay in order.
        if (each.stage.isCodedProduct || access.buffer->memory || !access.buffer->order.empty() ||
            access.buffer->recipe ||
            (llvm::any_of(access.indices, isDivided) && !isDivided(program.addressOf(access))))
          fixed.insert(access.buffer);
      }
    }
  }

  /// A factor whose sum runs over several dimensions, as over the heads of an attention, gets them
  /// side by side. It is then read as one matrix.
  void gatherDepth(const StageFacts &product) {
    for (const Access &load : loadsUnder(product.contraction->term)) {
      Buffer &buffer = *load.buffer;
      auto follows = [&](ArrayRef<Var> loops, unsigned dim) {
        return llvm::is_contained(loops, load.indices[dim]);
      };
      auto order = llvm::to_vector<4>(llvm::seq<unsigned>(buffer.shape.size()));
      if (fixed.contains(&buffer) || reads[&buffer] > 1 || !buffer.order.empty() || order.empty() ||
          !follows(product.stage.reduction, order.back()))
        continue;
      for (bool isSummed : {false, true})
        for (unsigned dim : order)
          if (follows(product.stage.reduction, dim) == isSummed)
            buffer.order.push_back(dim);
      program.setDenseStrides(buffer);
    }
  }

  /// The first stage that stores to a buffer decides.
  void chooseInnermost(Stage &stage, const StageFacts &facts) {
    const Store &store = stage.stores.front();
    if (stage.stores.size() != 1 || stage.parallel.empty() || stage.isEmpty() ||
        stage.isCodedProduct || store.buffer->memory)
      return;
    if (!fixed.insert(store.buffer).second) {
      for (Var var : stage.parallel)
        if (std::optional<unsigned> dim = findDimension(store, var);
            dim && store.buffer->strides[*dim] == 1 && var != stage.parallel.back())
          return placeInnermost(program, stage, *store.buffer, var);
      return;
    }
    Var var =
        facts.isWideProduct()
            ? sketchProduct(planning, stage, *facts.contraction, /*mayChooseLayout=*/true).second
            : followSources(program, stage, stage.parallel);
    std::optional<unsigned> dim = var ? findDimension(store, var) : std::nullopt;
    if (dim && var != stage.parallel.back() &&
        (facts.isWideProduct() ||
         estimate(var->extent) >= std::min(estimate(stage.parallel.back()->extent), kAmpleExtent)))
      placeInnermost(program, stage, *store.buffer, var);
  }

private:
  const Planning &planning;
  Program &program;
  DenseSet<Buffer *> fixed;
  DenseMap<Buffer *, int> reads;
};

} // namespace

void placeInnermost(Program &program, Stage &stage, Buffer &result, Var var) {
  if (std::optional<unsigned> dim = findDimension(stage.stores.front(), var))
    program.setInnermost(result, *dim);
  llvm::erase(stage.parallel, var);
  stage.parallel.push_back(var);
}

void chooseLayouts(const Planning &planning, ArrayRef<StageFacts> facts) {
  LayoutChooser chooser(planning, facts);
  for (const StageFacts &each : facts)
    if (each.isWideProduct())
      chooser.gatherDepth(each);
  for (auto [stage, known] : llvm::zip_equal(planning.program.stages, facts))
    chooser.chooseInnermost(stage, known);
}

} // namespace pleat::schedule
