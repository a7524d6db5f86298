#include "Plan/Choices.h"

#include "Support/Sorting.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace pleat {
namespace {

using JsonValue = llvm::json::Value;

/// The cost model is seldom wrong by more than this factor.
constexpr double kWorthTiming = 2;
constexpr size_t kMostAlternatives = 8;

int64_t numberOf(const JsonValue &value) { return value.getAsInteger().value_or(0); }

bool isAmong(const JsonValue &value, Numbers legal) {
  std::optional<int64_t> number = value.getAsInteger();
  return number && *number >= legal.least && *number <= legal.most && *number % legal.unit == 0;
}

bool isSingle(Numbers legal) { return (legal.most / legal.unit - 1) * legal.unit < legal.least; }

std::string describe(Numbers legal) {
  if (legal.least == legal.most)
    return std::to_string(legal.least);
  return llvm::formatv("a {0} from {1} to {2}",
                       legal.unit == 1 ? "whole number"
                                       : "multiple of " + std::to_string(legal.unit),
                       legal.least, legal.most);
}

} // namespace

void Choices::refuse(FilePlace place, const Twine &why) {
  if (!fault)
    fault = {place, why.str()};
}

JsonValue Choices::decide(StringRef name, ArrayRef<Candidate> candidates, bool isOnlyOne,
                          Check check, function_ref<JsonValue()> draw) {
  if (!llvm::is_contained(asked, name))
    ignore(name);
  auto ranked = llvm::to_vector(llvm::make_pointer_range(candidates));
  sortBy(ranked, [](const Candidate *each) { return each->cost; });
  assert(check(ranked.front()->value).empty() && "the cheapest candidate is illegal");
  Setting setting{name.str(), ranked.front()->value};
  if (const Setting *wanted = given ? given->find(name) : nullptr) {
    if (std::string why = check(wanted->value); why.empty())
      setting.value = wanted->value;
    else
      refuse(wanted->place,
             "\"" + name + "\" cannot be " + printValue(wanted->value) + " here: " + why);
  } else if (random) {
    setting.value = draw();
  }
  for (const Candidate *each : ranked)
    if (each->cost <= kWorthTiming * ranked.front()->cost && each->cost != kNever &&
        each->value != setting.value && setting.alternatives.size() < kMostAlternatives &&
        !llvm::is_contained(setting.alternatives, each->value))
      setting.alternatives.push_back(each->value);
  if (!isOnlyOne)
    made.settings.push_back(setting);
  return setting.value;
}

size_t Choices::pick(StringRef name, ArrayRef<Candidate> candidates) {
  auto positionOf = [&](const JsonValue &value) -> size_t {
    return llvm::find_if(candidates, [&](auto &each) { return each.value == value; }) -
           candidates.begin();
  };
  auto check = [&](const JsonValue &value) -> std::string {
    if (positionOf(value) < candidates.size())
      return "";
    return (candidates.size() == 1 ? "it must be " : "it must be one of ") +
           llvm::join(
               llvm::map_range(candidates, [](auto &each) { return printValue(each.value); }),
               ", ");
  };
  // What is never chosen tends to take long to compile, so it must come up twice.
  auto draw = [&] {
    const Candidate &first = candidates[(*random)() % candidates.size()];
    return first.cost == kNever ? candidates[(*random)() % candidates.size()].value : first.value;
  };
  return positionOf(decide(name, candidates, candidates.size() == 1, check, draw));
}

/// Each count of bits is as likely as any other, so that small programs get several blocks too.
int64_t Choices::drawNumber(Numbers legal) {
  uint64_t first = llvm::divideCeil(legal.least, legal.unit),
           count = legal.most / legal.unit - first + 1;
  uint64_t bits = 1 + (*random)() % llvm::bit_width(count);
  return static_cast<int64_t>(first + (*random)() % std::min(count, uint64_t(1) << bits)) *
         legal.unit;
}

int64_t Choices::pickNumber(StringRef name, Numbers legal, ArrayRef<Candidate> candidates) {
  auto check = [&](const JsonValue &value) {
    return isAmong(value, legal) ? "" : "it must be " + describe(legal);
  };
  return numberOf(
      decide(name, candidates, isSingle(legal), check, [&] { return drawNumber(legal); }));
}

SmallVector<int64_t> Choices::pickNumbers(StringRef name, ArrayRef<Numbers> legal,
                                          int64_t mostProduct, ArrayRef<Candidate> candidates) {
  auto check = [&](const JsonValue &value) -> std::string {
    const llvm::json::Array *list = value.getAsArray();
    if (!list || list->size() != legal.size())
      return llvm::formatv("it must be a list of {0} numbers", legal.size());
    uint64_t product = 1;
    for (auto [position, number, own] : llvm::enumerate(*list, legal)) {
      if (!isAmong(number, own))
        return llvm::formatv("number {0} must be {1}", position + 1, describe(own));
      product = llvm::SaturatingMultiply<uint64_t>(product, numberOf(number));
    }
    return std::cmp_less_equal(product, mostProduct)
               ? ""
               : "the product must be at most " + std::to_string(mostProduct);
  };
  auto draw = [&] {
    auto numbers = llvm::map_to_vector(legal, [&](Numbers own) { return drawNumber(own); });
    auto least = llvm::map_to_vector(legal, [](Numbers own) {
      return static_cast<int64_t>(llvm::alignTo(own.least, own.unit));
    });
    // Large tiles take long to compile, so the product is drawn too.
    int64_t smallest = std::max<int64_t>(llvm::product_of(least), 1);
    int64_t most = drawNumber({smallest, mostProduct, smallest});
    while (llvm::product_of(numbers, 1.0) > static_cast<double>(most)) {
      size_t position = (*random)() % legal.size();
      numbers[position] = std::max(
          numbers[position] / legal[position].unit * 2 / 3 * legal[position].unit, least[position]);
    }
    return llvm::json::Array(numbers);
  };
  JsonValue list = decide(name, candidates, llvm::all_of(legal, isSingle), check, draw);
  return llvm::map_to_vector(*list.getAsArray(), numberOf);
}

SmallVector<size_t> Choices::pickOrder(StringRef name, ArrayRef<StringRef> names,
                                       ArrayRef<Candidate> candidates) {
  llvm::json::Array all(names);
  auto check = [&](const JsonValue &value) {
    const llvm::json::Array *list = value.getAsArray();
    return list && std::ranges::is_permutation(*list, all)
               ? ""
               : "it must be an order of " + printValue(llvm::json::Array(all));
  };
  auto draw = [&] {
    SmallVector<StringRef> order(names);
    llvm::shuffle(order.begin(), order.end(), *random);
    return llvm::json::Array(order);
  };
  JsonValue list = decide(name, candidates, names.size() < 2, check, draw);
  return llvm::map_to_vector(*list.getAsArray(), [&](const JsonValue &each) -> size_t {
    return llvm::find(all, each) - all.begin();
  });
}

void Choices::inPart(function_ref<void(Choices &)> planner) {
  Choices part;
  part.random = random;
  part.recalls = recalls;
  if (given && made.parts.size() < given->parts.size())
    part.given = &given->parts[made.parts.size()];
  planner(part);
  part.refuseLeftovers();
  if (part.fault)
    refuse(part.fault->first, part.fault->second);
  made.parts.push_back(std::move(part.made));
}

void Choices::recall(PlanMemory &memory, StringRef key, function_ref<void(Choices &)> planner) {
  if (given || random)
    return planner(*this);
  Choices own;
  if (auto known = memory.plans.find(key); known != memory.plans.end()) {
    own.given = &known->second;
    own.recalls = true;
    planner(own);
    own.refuseLeftovers();
    if (own.made == *own.given)
      own.made = *own.given; // With its alternatives.
    else
      own.refuse({}, "");
  }
  // A key may leave out something that decides what is legal.
  if (!own.given || own.fault) {
    planner(own = {});
    memory.plans.try_emplace(key, own.made);
  }
  llvm::append_range(made.settings, own.made.settings);
  llvm::append_range(made.parts, own.made.parts);
}

void Choices::dropAlternatives(StringRef name) {
  for (Setting &setting : made.settings)
    if (setting.name == name)
      setting.alternatives.clear();
}

void Choices::refuseLeftovers() {
  if (!given)
    return;
  for (const Setting &setting : given->settings)
    if (!llvm::is_contained(asked, setting.name))
      refuse(setting.place, printValue(setting.name) + " is no setting of this plan, which has " +
                                (asked.empty() ? "none" : llvm::join(asked, ", ")));
  if (given->parts.size() > made.parts.size())
    refuse(given->parts[made.parts.size()].place,
           "this plan has too many parts: there can be " + Twine(made.parts.size()));
}

FailureOr<Plan> choosePlan(const CodegenOptions &options, StringRef key, Location place,
                           function_ref<void(Choices &)> planner) {
  Choices choices;
  PlanBook *book = options.plans.get();
  std::optional<std::mt19937_64> random;
  if (book) {
    std::string target = keyOfTarget(options.target);
    for (PlanBook::Entry &entry : book->entries) {
      if (entry.formula == key && entry.target == target) {
        entry.wasUsed = true;
        choices.given = &entry.plan;
      }
    }
    // What is drawn depends on no other group, so a fault stays as its program is cut down.
    if (book->random && !choices.given)
      choices.random = &random.emplace(std::mt19937_64(*book->random)() ^ llvm::xxh3_64bits(key));
  }
  planner(choices);
  choices.refuseLeftovers();
  if (!choices.fault || book->isLenient)
    return std::move(choices.made);
  auto [where, why] = *choices.fault;
  InFlightDiagnostic error =
      emitError(FileLineColLoc::get(place.getContext(), book->path, where.line, where.column), why);
  error.attachNote(place) << "the plan is for this fusion group";
  return failure();
}

} // namespace pleat
