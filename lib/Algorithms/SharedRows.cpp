#include "Algorithms/SharedRows.h"

#include "Formula/Cost.h"

using namespace mlir;

namespace pleat::schedule {
namespace {

constexpr size_t kMaxPasses = 8;
/// Bounds what computing again may add to a pass.
constexpr int kMaxPassCost = 200;

Var asLoop(const Index &index) {
  if (index.getTerms().size() != 1 || index != Index(index.getTerms()[0].atom))
    return nullptr;
  Var atom = index.getTerms()[0].atom;
  return atom->kind == Atom::Loop ? atom : nullptr;
}

/// Whether `store` writes at its stage's own loops, each of which indexes one dimension.
bool isPlain(const Store &store, ArrayRef<Var> loops) {
  return store.guards.empty() &&
         llvm::all_of(loops,
                      [&](Var var) { return llvm::count(store.indices, Index(var)) == 1; }) &&
         llvm::all_of(store.indices,
                      [](const Index &index) { return asLoop(index) || index == 0; });
}

/// A concatenation has several, and each stores only a part.
bool hasOneWriter(const Program &program, Buffer *buffer) {
  return llvm::count_if(program.stages, [&](const Stage &stage) {
           return llvm::any_of(stage.stores,
                               [&](const Store &each) { return each.buffer == buffer; });
         }) == 1;
}

class PassBuilder {
public:
  PassBuilder(Program &program, ArrayRef<Var> rows, const CodegenOptions &options)
      : program(program), options(options), rows(rows) {}

  /// Where `links` pairs indices of `stage` with the same ones in terms of the shared rows.
  using Link = std::pair<ArrayRef<Index>, ArrayRef<Index>>;
  std::optional<Stage> align(const Stage &stage, ArrayRef<Link> links);
  bool append(const Stage &source);
  bool appendAligned(const Stage &stage);

  SmallVector<MergingStage, 1> passes;

private:
  const Node *forward(const Node *load, bool &succeeded);

  struct Written {
    Store store;
    bool hasColumns;
  };

  Program &program;
  const CodegenOptions &options;
  ArrayRef<Var> rows;
  DenseMap<Buffer *, Written> written;
  DenseSet<Buffer *> read;
};

/// Gives `stage` the shared rows as its parallel loops, and makes columns of its other ones.
std::optional<Stage> PassBuilder::align(const Stage &stage, ArrayRef<Link> links) {
  Substitution renaming;
  for (auto [own, shared] : links) {
    for (auto [index, other] : llvm::zip_equal(own, shared)) {
      Var var = asLoop(index), row = asLoop(other);
      if (!llvm::is_contained(rows, row))
        continue;
      if (!llvm::is_contained(stage.parallel, var) || var->extent != row->extent ||
          renaming.try_emplace(var, row).first->second != other)
        return std::nullopt;
    }
  }
  auto columns =
      llvm::filter_to_vector(stage.parallel, [&](Var var) { return !renaming.contains(var); });
  bool hasEachRow = renaming.size() == rows.size() && llvm::all_of(rows, [&](Var row) {
                      return llvm::is_contained(llvm::make_second_range(renaming), Index(row));
                    });
  if (links.empty() || !hasEachRow || (!columns.empty() && !stage.accumulators.empty()))
    return std::nullopt;
  Stage aligned = program.rewrite(stage, {renaming});
  aligned.parallel.assign(rows.begin(), rows.end());
  aligned.reduction.append(columns);
  return aligned;
}

const Node *PassBuilder::forward(const Node *load, bool &succeeded) {
  const auto &[store, hasColumns] = written.at(load->buffer);
  Substitution columns;
  for (auto [stored, loaded] : llvm::zip_equal(store.indices, load->indices)) {
    if (Var var = asLoop(stored); var && !llvm::is_contained(rows, var))
      columns[var] = loaded;
    else
      succeeded &= stored == loaded;
  }
  succeeded &= load->operands.empty() && (!hasColumns || load->guards.empty());
  return hasColumns ? program.rewrite(store.value, {columns})
                    : program.load(store.buffer, store.indices);
}

bool PassBuilder::appendAligned(const Stage &stage) {
  MergingStage pass = makeMerging(program, stage, options);
  bool succeeded = stage.accumulators.empty() || pass.canMerge();
  for (const Access &load : loadsUnder(stage.getRoots()))
    read.insert(load.buffer);
  pass.stage =
      program.rewrite(pass.stage, {.replace = [&](const Node *node) {
                        return written.contains(node->buffer) ? forward(node, succeeded) : nullptr;
                      }});
  bool hasColumns = stage.accumulators.empty() && !stage.reduction.empty();
  SmallVector<Var> loops(rows);
  if (hasColumns)
    loops.append(stage.reduction);
  // Another row may be yet to read what this stage would overwrite.
  for (const Store &store : pass.stage.stores)
    succeeded = succeeded && !read.contains(store.buffer) && isPlain(store, loops) &&
                hasOneWriter(program, store.buffer) &&
                written.try_emplace(store.buffer, Written{store, hasColumns}).second;
  if (!succeeded || costOf(pass.stage.getRoots()) > kMaxPassCost)
    return false;
  passes.push_back(std::move(pass));
  return true;
}

bool PassBuilder::append(const Stage &source) {
  SmallVector<Link> links;
  for (const Access &load : loadsUnder(source.getRoots()))
    if (written.contains(load.buffer))
      links.emplace_back(load.indices, written.at(load.buffer).store.indices);
  std::optional<Stage> stage = align(source, links);
  return stage && appendAligned(*stage);
}

} // namespace

SmallVector<MergingStage, 1> shareRows(Program &program, ArrayRef<Stage> stages,
                                       const CodegenOptions &options) {
  // The first reduction decides the rows. A map that it reads, such as a residual sum, may lead.
  if (stages.size() < 2)
    return {};
  size_t lead = stages.front().accumulators.empty();
  if (stages[lead].accumulators.empty() || stages[lead].isEmpty())
    return {};
  PassBuilder builder(program, stages[lead].parallel, options);
  if (lead) {
    SmallVector<PassBuilder::Link> links;
    for (const Access &load : loadsUnder(stages[lead].getRoots()))
      for (const Store &store : stages.front().stores)
        if (store.buffer == load.buffer)
          links.emplace_back(store.indices, load.indices);
    std::optional<Stage> map = builder.align(stages.front(), links);
    if (!map || !builder.appendAligned(*map))
      return {};
  }
  if (!builder.appendAligned(stages[lead]))
    return {};
  for (const Stage &stage : stages.take_front(kMaxPasses).drop_front(lead + 1))
    if (!builder.append(stage))
      break;
  if (builder.passes.size() < 2)
    return {};
  return std::move(builder.passes);
}

} // namespace pleat::schedule
