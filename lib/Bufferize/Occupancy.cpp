#include "Bufferize/Occupancy.h"

#include "Support/Memory.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace pleat::bufferize {
namespace {

/// A write is weighed against this many tensors in its buffer, and this many uses of each.
constexpr size_t kMaxOccupants = 256;
constexpr size_t kMaxUses = 64;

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

void Site::pin() {
  for (Site *site = this; site && !site->isPinned; site = site->outer())
    site->isPinned = true;
}

Tensor &Occupancy::stateOf(Value tensor) {
  Tensor *&state = states[tensor];
  if (!state)
    state = &tensors.emplace_back(Tensor{tensor, tensors.size()});
  return *state;
}

Site &Occupancy::add(Site site) {
  site.birth = clock++;
  return sites.emplace_back(std::move(site));
}

void Occupancy::update(Tensor &tensor, bool isThere) {
  if (!tensor.site)
    return;
  for (Buffer *buffer : tensor.site->buffers) {
    if (isThere && tensor.isNeeded())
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

void Occupancy::define(Value tensor, Site &site) {
  Tensor &state = stateOf(tensor);
  state.site = &site;
  site.tensors.push_back(&state);
  update(state);
}

void Occupancy::defineInside(Site &outer, Place place) {
  Value tensor = place.origin;
  Site &site = add({std::move(place), outer.buffers, outer.isChoice});
  site.outer()->children.push_back(&site);
  define(tensor, site);
}

void Occupancy::defineChoice(Value tensor, ArrayRef<Site *> choices) {
  Site either{{tensor}, {}, /*isChoice=*/true};
  for (Site *site : choices) {
    site->pin();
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
  tensor.site->users.push_back(user);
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

Buffer &Occupancy::detach(Site &site) {
  Buffer &buffer = buffers.emplace_back(Buffer{site.origin, site.birth});
  if (Site *outer = site.outer())
    llvm::erase(outer->children, &site);
  site.parent = nullptr;
  site.window.reset();
  int depth = site.depth;
  for (SmallVector<Site *> pending{&site}; !pending.empty();) {
    Site *moved = pending.pop_back_val();
    for (Tensor *tensor : moved->tensors)
      update(*tensor, /*isThere=*/false);
    moved->buffers = {&buffer};
    moved->isChoice = false;
    moved->depth -= depth;
    for (Tensor *tensor : moved->tensors)
      update(*tensor);
    buffer.users.append(moved->users);
    pending.append(moved->children);
  }
  return buffer;
}

} // namespace pleat::bufferize
