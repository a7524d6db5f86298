#include "Bufferize/Occupancy.h"

#include "Support/Memory.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace pleat::bufferize {
namespace {

/// A write is weighed against this many tensors in its buffer, and this many uses of each.
constexpr size_t kMaxOccupants = 64;
constexpr size_t kMaxUses = 16;

/// Whether `use`, of a tensor at `site`, may read what lies at `target`.
bool readsFrom(OpOperand &use, const Site &site, const Place &target) {
  Operation *op = use.getOwner();
  if (isa<tensor::ExtractSliceOp>(op))
    return !target.isApartFrom(site.slice(Window::of(op), op->getResult(0)));
  if (auto insert = dyn_cast<tensor::InsertSliceOp>(op); insert && &use == &insert.getDestMutable())
    return !target.isWithin(site.slice(Window::of(op), insert.getSource()));
  return readsElements(use);
}

} // namespace

Tensor &Occupancy::stateOf(Value tensor) {
  Tensor *&state = states[tensor];
  if (!state)
    state = &tensors.emplace_back(Tensor{tensor, tensors.size()});
  return *state;
}

const Site &Occupancy::add(Site site) {
  site.birth = clock++;
  return sites.emplace_back(std::move(site));
}

void Occupancy::update(Tensor &tensor) {
  if (!tensor.site)
    return;
  for (Buffer *buffer : tensor.site->buffers) {
    if (tensor.isNeeded())
      buffer->occupants.insert(&tensor);
    else
      buffer->occupants.erase(&tensor);
    if (buffer->memref && !buffer->occupants.empty())
      memrefs.insert(buffer);
    else
      memrefs.erase(buffer);
  }
}

Buffer &Occupancy::allocate(Value tensor, bool isContiguous, bool isDense) {
  Buffer &buffer = buffers.emplace_back(Buffer{tensor, clock++});
  define(tensor, add({{tensor, isContiguous, isDense}, {&buffer}}));
  return buffer;
}

Buffer &Occupancy::borrow(Value tensor, Value memref) {
  auto type = dyn_cast<MemRefType>(memref.getType());
  bool isDense = !type || type.getLayout().isIdentity();
  Buffer &buffer = allocate(tensor, isDense, isDense);
  buffer.memref = memref;
  update(stateOf(tensor));
  return buffer;
}

void Occupancy::defineImmutable(Value tensor) { define(tensor, add({{tensor}})); }

void Occupancy::define(Value tensor, const Site &site) {
  Tensor &state = stateOf(tensor);
  state.site = &site;
  update(state);
}

void Occupancy::defineInside(const Site &outer, Place place) {
  Value tensor = place.origin;
  define(tensor, add({std::move(place), outer.buffers, outer.isChoice}));
}

void Occupancy::defineChoice(Value tensor, ArrayRef<const Site *> choices) {
  Site either{{tensor}, {}, /*isChoice=*/true};
  for (const Site *site : choices) {
    either.isContiguous &= site->isDense;
    either.isDense &= site->isDense;
    for (Buffer *buffer : site->buffers)
      if (!llvm::is_contained(either.buffers, buffer))
        either.buffers.push_back(buffer);
  }
  define(tensor, add(std::move(either)));
}

void Occupancy::expect(OpOperand &use) {
  Tensor &tensor = stateOf(use.get());
  tensor.uses.insert(&use);
  update(tensor);
}

void Occupancy::retire(OpOperand &use, Operation *user) {
  Tensor &tensor = stateOf(use.get());
  tensor.uses.erase(&use);
  update(tensor);
  for (Buffer *buffer : tensor.site->buffers)
    buffer->users.push_back(user);
}

void Occupancy::hold(Value tensor, int times) {
  Tensor &state = stateOf(tensor);
  state.holds += times;
  update(state);
}

bool Occupancy::isLastUse(OpOperand &use) {
  Tensor &tensor = stateOf(use.get());
  Buffer *buffer = tensor.site->soleBuffer();
  return buffer && buffer->occupants.size() == 1 && tensor.holds == 0 && tensor.uses.size() == 1;
}

std::optional<SmallVector<Tensor *>> Occupancy::findVictims(OpOperand &use, const Place &target) {
  Buffer &buffer = *siteOf(use.get()).soleBuffer();
  if (buffer.occupants.size() > kMaxOccupants)
    return std::nullopt;
  SmallVector<Tensor *> victims;
  for (Tensor *tensor : buffer.occupants) {
    auto reads = [&](OpOperand *other) {
      return other != &use && readsFrom(*other, *tensor->site, target);
    };
    if (!target.isApartFrom(*tensor->site) &&
        (tensor->holds > 0 || tensor->uses.size() > kMaxUses || llvm::any_of(tensor->uses, reads)))
      victims.push_back(tensor);
  }
  llvm::sort(victims, [](Tensor *left, Tensor *right) { return left->number < right->number; });
  return victims;
}

void Occupancy::detach(Buffer &buffer) {
  buffer.memref = nullptr;
  memrefs.erase(&buffer);
}

} // namespace pleat::bufferize
