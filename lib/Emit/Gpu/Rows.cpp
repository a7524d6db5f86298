#include "Emit/Gpu/Rows.h"

#include "Formula/Cost.h"

using namespace mlir;

namespace pleat::schedule::grid {
namespace {

constexpr size_t kMaxStages = 8;
/// Bounds what computing again may add to a sweep.
constexpr int kMaxSweepCost = 200;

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

class BandBuilder {
public:
  BandBuilder(Emitter &emitter, ArrayRef<Var> rows)
      : emitter(emitter), program(emitter.program), rows(rows) {}

  /// Where `links` pairs indices of `stage` with the same ones in terms of the band's rows.
  using Link = std::pair<ArrayRef<Index>, ArrayRef<Index>>;
  std::optional<Stage> align(const Stage &stage, ArrayRef<Link> links);
  bool append(const Stage &source);
  bool appendAligned(const Stage &stage);

  SmallVector<Fold, 1> sweeps;

private:
  const Node *forward(const Node *load, bool &succeeded);

  struct Written {
    Store store;
    bool hasColumns;
  };

  Emitter &emitter;
  Program &program;
  ArrayRef<Var> rows;
  DenseMap<Buffer *, Written> written;
  DenseSet<Buffer *> read;
};

/// Gives `stage` the band's rows as its parallel loops, and makes columns of its other ones.
std::optional<Stage> BandBuilder::align(const Stage &stage, ArrayRef<Link> links) {
  Substitution renaming;
  for (auto [own, band] : links) {
    for (auto [index, other] : llvm::zip_equal(own, band)) {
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

const Node *BandBuilder::forward(const Node *load, bool &succeeded) {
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

bool BandBuilder::appendAligned(const Stage &stage) {
  Fold fold = foldOf(program, stage, emitter.options);
  bool succeeded = stage.accumulators.empty() || fold.canMerge();
  for (const Access &load : loadsUnder(stage.getRoots()))
    read.insert(load.buffer);
  fold.stage =
      program.rewrite(fold.stage, {.replace = [&](const Node *node) {
                        return written.contains(node->buffer) ? forward(node, succeeded) : nullptr;
                      }});
  bool hasColumns = stage.accumulators.empty() && !stage.reduction.empty();
  SmallVector<Var> loops(rows);
  if (hasColumns)
    loops.append(stage.reduction);
  // Another team may be yet to read what this stage would overwrite.
  for (const Store &store : fold.stage.stores)
    succeeded = succeeded && !read.contains(store.buffer) && isPlain(store, loops) &&
                hasOneWriter(program, store.buffer) &&
                written.try_emplace(store.buffer, Written{store, hasColumns}).second;
  if (!succeeded || costOf(fold.stage.getRoots()) > kMaxSweepCost)
    return false;
  sweeps.push_back(std::move(fold));
  return true;
}

bool BandBuilder::append(const Stage &source) {
  SmallVector<Link> links;
  for (const Access &load : loadsUnder(source.getRoots()))
    if (written.contains(load.buffer))
      links.emplace_back(load.indices, written.at(load.buffer).store.indices);
  std::optional<Stage> stage = align(source, links);
  return stage && appendAligned(*stage);
}

} // namespace

RowBand findRowBand(Emitter &emitter, ArrayRef<Stage> stages) {
  // The first reduction decides the rows. A map that it reads, such as a residual sum, may lead.
  size_t lead = stages.front().accumulators.empty();
  if (stages.size() < 2 || stages[lead].accumulators.empty() || stages[lead].isEmpty())
    return {};
  BandBuilder builder(emitter, stages[lead].parallel);
  if (lead) {
    SmallVector<BandBuilder::Link> links;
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
  for (const Stage &stage : stages.take_front(kMaxStages).drop_front(lead + 1))
    if (!builder.append(stage))
      break;
  if (builder.sweeps.size() < 2)
    return {};
  return {builder.sweeps.size(), std::move(builder.sweeps)};
}

} // namespace pleat::schedule::grid
