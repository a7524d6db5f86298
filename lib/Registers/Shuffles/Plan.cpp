#include "Registers/Shuffles/Plan.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using namespace llvm;

namespace pleat::registers {

bool ShufflePlan::solves(const Problem &problem) const {
  std::vector<Content> held;
  auto laneOf = [&](int step, int lane) {
    return step != kAny && lane < std::ssize(held[step]) ? held[step][lane] : kAny;
  };
  for (const Step &step : steps) {
    Content content;
    if (step.kind == Step::Kind::Input)
      content = problem.inputs[step.first];
    for (int from : step.mask)
      content.push_back(
          from == kAny ? kAny
                       : laneOf(from < step.lanes ? step.first : step.second, from % step.lanes));
    if (step.kind == Step::Kind::Load) {
      if (none_of(problem.memory, [&](const Stretch &stretch) {
            return stretch.begin <= step.first &&
                   step.first + step.lanes * step.fields <= stretch.end;
          }))
        return false;
      for (int lane : seq(step.lanes))
        content.push_back(step.first + lane * step.fields + step.field);
    }
    held.push_back(std::move(content));
  }
  return std::ranges::equal(problem.wanted, results, [&](const Content &wanted, int result) {
    return all_of(seq<int>(wanted.size()), [&](int lane) {
      return wanted[lane] == kAny || wanted[lane] == laneOf(result, lane);
    });
  });
}

int ShufflePlan::countShuffles() const {
  return static_cast<int>(count_if(steps, [](const Step &step) {
    return step.kind == Step::Kind::Shuffle && !step.isPartOfLoad();
  }));
}

std::vector<bool> ShufflePlan::findMergeable() const {
  auto isShuffle = [&](int step) {
    if (step == kAny || steps[step].kind != Step::Kind::Shuffle)
      return false;
    // A broadcast of one or two lanes merges well.
    return steps[step].instruction->pattern != ShufflePattern::LoadBroadcast ||
           steps[steps[step].first].lanes > 2;
  };
  auto areFew = [](std::initializer_list<int> registers) {
    SmallDenseSet<int, 8> distinct(registers);
    return distinct.size() - distinct.count(kAny) <= 2;
  };
  std::vector<bool> isMergeable(steps.size());
  for (const Step &outer : steps) {
    if (outer.kind != Step::Kind::Shuffle || outer.isPartOfLoad())
      continue;
    for (auto [inner, other] :
         {std::pair(outer.first, outer.second), std::pair(outer.second, outer.first)})
      if (isShuffle(inner) &&
          (areFew({steps[inner].first, steps[inner].second, other}) ||
           (isShuffle(other) && areFew({steps[inner].first, steps[inner].second, steps[other].first,
                                        steps[other].second}))))
        isMergeable[inner] = true;
  }
  return isMergeable;
}

} // namespace pleat::registers
