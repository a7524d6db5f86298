#include "Runtime/Vulkan/Addresses.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"

using namespace llvm;

namespace pleat::vulkan {
namespace {

/// SPIR-V's numbers for its instructions, and for some of their operands.
enum Instruction : uint8_t {
  OpMemoryModel = 14,
  OpCapability = 17,
  OpTypeInt = 21,
  OpTypeFloat = 22,
  OpTypeVector = 23,
  OpTypeStruct = 30,
  OpTypePointer = 32,
  OpVariable = 59,
  OpLoad = 61,
  OpStore = 62,
  OpAccessChain = 65,
  OpDecorate = 71,
  OpMemberDecorate = 72,
};
constexpr uint32_t kBlock = 2, kBinding = 33, kOffset = 35, kAligned = 2, kStorageBuffer = 12;
constexpr uint32_t kAddressCapability = 5347, kAddressModel = 5348, kAddressStorage = 5349;
constexpr size_t kHeaderWords = 5, kIdBound = 3;

class AddressRewriter {
public:
  AddressRewriter(ArrayRef<uint32_t> header, ArrayRef<uint32_t> bindings)
      : words(header), bindings(bindings) {
    emit(OpCapability, {kAddressCapability});
  }

  void add(uint32_t op, SmallVector<uint32_t, 8> operands);

  std::vector<uint32_t> words;

private:
  /// A variable that has become a structure of one address.
  struct Holder {
    uint32_t structure = 0, member = 0, address = 0;
  };

  uint32_t makeId() { return words[kIdBound]++; }
  void emit(uint32_t op, ArrayRef<uint32_t> operands) {
    words.push_back((operands.size() + 1) << 16 | op);
    append_range(words, operands);
  }
  uint32_t declareHolder(Holder &holder, uint32_t variableType);
  void followChain(MutableArrayRef<uint32_t> operands);

  ArrayRef<uint32_t> bindings;
  DenseMap<uint32_t, Holder> holders;
  /// For each type of pointer into a bound buffer, that of an address.
  DenseMap<uint32_t, uint32_t> twins;
  /// Of a type, or of what a type or an address points to.
  DenseMap<uint32_t, uint32_t> bytes, addressed;
};

uint32_t AddressRewriter::declareHolder(Holder &holder, uint32_t variableType) {
  holder.address = twins.lookup(variableType);
  holder.member = makeId();
  uint32_t whole = makeId();
  emit(OpTypeStruct, {holder.structure, holder.address});
  emit(OpTypePointer, {holder.member, kStorageBuffer, holder.address});
  emit(OpTypePointer, {whole, kStorageBuffer, holder.structure});
  return whole;
}

void AddressRewriter::followChain(MutableArrayRef<uint32_t> operands) {
  uint32_t &type = operands[0], &base = operands[2];
  if (auto found = holders.find(base); found != holders.end()) {
    uint32_t member = makeId();
    // The first index of the chain is the constant 0.
    emit(OpAccessChain, {found->second.member, member, base, operands[3]});
    base = makeId();
    emit(OpLoad, {found->second.address, base, member});
  } else if (!addressed.contains(base)) {
    return;
  }
  addressed[operands[1]] = std::min(bytes.lookup(type), 16U);
  type = twins.lookup(type);
}

void AddressRewriter::add(uint32_t op, SmallVector<uint32_t, 8> operands) {
  if (op == OpMemoryModel) {
    operands[0] = kAddressModel;
  } else if (op == OpDecorate && operands[1] == kBinding && is_contained(bindings, operands[2])) {
    uint32_t structure = holders[operands[0]].structure = makeId();
    emit(OpDecorate, {structure, kBlock});
    emit(OpMemberDecorate, {structure, 0, kOffset, 0});
  } else if (op == OpTypeInt || op == OpTypeFloat) {
    bytes[operands[0]] = operands[1] / 8;
  } else if (op == OpTypeVector) {
    bytes.try_emplace(operands[0], bytes.lookup(operands[1]) * (operands[2] % 2 ? 1 : operands[2]));
  } else if (op == OpTypePointer && operands[1] == kStorageBuffer) {
    bytes.try_emplace(operands[0], bytes.lookup(operands[2]));
    emit(OpTypePointer, {twins[operands[0]] = makeId(), kAddressStorage, operands[2]});
  } else if (op == OpVariable && holders.contains(operands[1])) {
    operands[0] = declareHolder(holders[operands[1]], operands[0]);
  } else if (op == OpAccessChain) {
    followChain(operands);
  } else if (op == OpLoad || op == OpStore) {
    size_t mask = op == OpLoad ? 3 : 2;
    if (uint32_t alignment = addressed.lookup(operands[op == OpLoad ? 2 : 0])) {
      operands.resize(std::max(operands.size(), mask + 1));
      operands[mask] |= kAligned;
      operands.insert(operands.begin() + mask + 1, alignment);
    }
  }
  emit(op, operands);
}

} // namespace

std::vector<uint32_t> accessByAddress(StringRef code, ArrayRef<uint32_t> bindings) {
  std::vector<uint32_t> given(code.size() / 4);
  std::memcpy(given.data(), code.data(), 4 * given.size());
  AddressRewriter rewriter(ArrayRef(given).take_front(kHeaderWords), bindings);
  for (ArrayRef rest = ArrayRef(given).drop_front(kHeaderWords); !rest.empty();) {
    size_t count = rest.front() >> 16;
    rewriter.add(rest.front() & 0xffff, to_vector<8>(rest.slice(1, count - 1)));
    rest = rest.drop_front(count);
  }
  return std::move(rewriter.words);
}

} // namespace pleat::vulkan
