// A growing graph of loads and shuffles, in which nothing is computed twice.

#ifndef PLEAT_REGISTERS_SHUFFLES_NETWORK_H
#define PLEAT_REGISTERS_SHUFFLES_NETWORK_H

#include "Registers/Shuffles/Plan.h"

namespace pleat::registers {

/// A lane of a node of the network.
struct Pick {
  int node = kAny;
  int lane = 0;
};
using Picks = llvm::SmallVector<Pick, 16>;

/// Whether no lane that matters to both differs, once `shift` is added to those of `a`.
bool agree(llvm::ArrayRef<int> a, llvm::ArrayRef<int> b, int shift = 0);

/// The lanes up to the last that matters, rounded up to a power of two.
llvm::ArrayRef<int> dropUnusedLanes(llvm::ArrayRef<int> content);

/// Each function that builds something returns its node, or `kAny` if it does not apply.
class Network {
public:
  Network(const Problem &problem, Selector &selector);

  /// A node that already has `content`.
  int find(llvm::ArrayRef<int> content) const;
  /// Loads `lanes` elements from `first` on, if they lie in one stretch.
  int load(int first, int lanes);
  int loadField(int first, int lanes, int fields, int field);
  /// Adds one instruction. `second` may be `kAny`.
  int shuffle(const ShuffleInstruction &instruction, int first, int second, Mask mask);
  /// Brings lanes of any number of nodes together.
  int combine(llvm::ArrayRef<Pick> picks);

  /// Keeps what the cheapest of `count` alternatives builds.
  int cheapest(int count, llvm::function_ref<int(int)> build);
  /// Whether what is being built can no longer win, if it costs `more` yet.
  bool isHopeless(int more) const;

  bool isInMemory(int element) const { return element >= firstInMemory; }
  const Stretch &getStretch(int element) const;
  int getLanes(int node) const { return nodes[node].step.lanes; }
  /// The cost of the nodes from `first` on.
  int getCost(size_t first = 0) const;
  /// The steps on which `results` depend.
  ShufflePlan finish(llvm::ArrayRef<int> results) const;

  const Problem &problem;
  Selector &selector;

private:
  struct Node {
    Step step;
    Content content;
    int cost;
  };

  int add(Step step, Content content);
  int combineTwo(llvm::ArrayRef<Pick> picks, llvm::ArrayRef<int> sources);
  int combineParts(llvm::ArrayRef<Pick> picks, llvm::ArrayRef<int> sources, size_t split,
                   bool chain);
  int blendThenPermute(llvm::ArrayRef<Pick> picks);
  int combineByExchanges(llvm::ArrayRef<Pick> picks);
  int combineInOrder(llvm::ArrayRef<Pick> picks, bool chain);
  int findPicks(llvm::ArrayRef<Pick> picks) const;

  std::vector<Node> nodes;
  int firstInMemory;
  /// The innermost `cheapest` began at this node, and has an alternative of this cost.
  size_t trialStart = 0;
  int costToBeat = std::numeric_limits<int>::max();
};

/// Ways to make one register from the problem's inputs and memory.
enum class Gathering : uint8_t {
  /// Loads at an offset that puts lanes where they belong, so that blends suffice.
  InPlace,
  /// As few loads as cover the elements.
  Covering,
  /// The inputs as they are, and memory cut into registers in the same way for everyone.
  Aligned,
  /// First brings to each block the blocks that it needs, and then shuffles within blocks.
  CoveringBlocks,
  AlignedBlocks,
  /// Inserts from memory, one run at a time.
  Inserts,
  /// Makes the two halves apart.
  Halves,
  /// One field of a load of records.
  Fields,
  /// Whichever of the above is cheapest, given what is already there.
  Cheapest,
};

/// Builds a node with `content`. Falls back on the cheapest way where `way` does not apply.
int gather(Network &network, llvm::ArrayRef<int> content, Gathering way);

/// Permutes each source register once, so that all of `wanted` can be blended from the results.
std::vector<int> spreadThenBlend(Network &network, llvm::ArrayRef<Content> wanted);

} // namespace pleat::registers

#endif // PLEAT_REGISTERS_SHUFFLES_NETWORK_H
