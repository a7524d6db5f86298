// A vector with one scalable dimension is a list of lines: that dimension lies in the lanes, and
// there is a line for each position in the other dimensions, in row-major order.
//
//   vector<2x[4]x3xf32>    6 lines of [4]; line 3 * o + i holds the elements (o, *, i)
//
// LLVM takes only powers of two, so a line of [6] lies in the first 6 * vscale lanes of an [8]. The
// other lanes are padding, and may hold anything.

#ifndef PLEAT_REGISTERS_SCALABLE_LINES_H
#define PLEAT_REGISTERS_SCALABLE_LINES_H

#include "Registers/VectorBuilder.h"
#include "Target/ScalableUnit.h"

namespace pleat::registers::scalable {

struct Line {
  explicit operator bool() const { return value != nullptr; }
  /// The lanes for each unit of vscale.
  int64_t size() const { return type.getDimSize(0); }
  mlir::Type element() const { return type.getElementType(); }

  /// Its type is `LineBuilder::holderOf(type)`.
  mlir::Value value;
  mlir::VectorType type;
};

using Lines = llvm::SmallVector<Line, 4>;

mlir::VectorType lineType(int64_t size, mlir::Type element);
/// Whether `type` is a vector with exactly one scalable dimension.
bool hasLines(mlir::Type type);

/// A shape as `outer x [size] x inner`. Shapes with the same cut have the same lines.
struct Cut {
  static Cut of(mlir::Type type);
  int64_t countLines() const { return outer * inner; }
  /// The same elements in the same order, in lines that are as long as they can be.
  Cut flat() const { return {outer, size * inner, 1}; }
  friend bool operator==(const Cut &lhs, const Cut &rhs) = default;

  int64_t outer = 1;
  int64_t size = 1;
  int64_t inner = 1;
};

size_t getScalableDim(mlir::Type type);
/// The coordinates of the first element of line `number`.
Sizes getLineOrigin(mlir::Type type, int64_t number);
/// The number of the line that holds the element at `coordinates`.
int64_t getLineAt(mlir::Type type, llvm::ArrayRef<int64_t> coordinates);

/// The integer `scalar`, in a way that costs nothing and that LLVM does not see through.
mlir::Value hide(VectorBuilder &b, mlir::Value scalar);

/// Where lane 0 lies in memory. The others follow along the last dimension, which has a stride of
/// one, and are `stride` elements apart unless that is null.
struct Address {
  mlir::Value memory;
  llvm::SmallVector<mlir::Value> indices;
  mlir::Value stride;
};

/// What the builders for one module share.
struct Machine {
  explicit Machine(const Target &target) : target(target), unit(ScalableUnit::of(target)) {}

  /// What an op costs, for `pleat explain`. A part of an access counts for nothing, and a loop over
  /// the lanes has no instruction.
  struct Note {
    llvm::StringRef instruction;
    int count = 0;
  };

  const Target &target;
  ScalableUnit unit;
  llvm::DenseMap<mlir::Operation *, Note> notes;
  /// The lines that a plain load gave, with their element types, and those that interleave others.
  /// With these, taking records apart or putting them together becomes part of an access.
  llvm::DenseMap<std::pair<mlir::Value, mlir::Type>, Address> loaded;
  llvm::DenseMap<mlir::Value, Lines> fields;
};

class LineBuilder : public VectorBuilder {
public:
  LineBuilder(Machine &machine, mlir::Operation *before)
      : VectorBuilder(before), machine(machine) {}

  using Formula = llvm::function_ref<Values(mlir::ValueRange)>;

  //===--- Lines.cpp ---===//

  /// The vector that LLVM is given for a line. Elements that it has in no scalable vector are held
  /// as their bits, in whole bytes or in several lanes if need be.
  mlir::VectorType holderOf(mlir::VectorType line);
  /// `value`, a 1-D scalable vector of any type, as a line; and back.
  Line adopt(mlir::Value value);
  mlir::Value release(Line line);

  Line undefined(mlir::VectorType type);
  Line fill(mlir::Value scalar, mlir::VectorType type);
  /// Each lane holds its own number.
  Line ramp(mlir::VectorType type);
  /// The mask of the lanes below `bound`.
  Line below(mlir::Value bound, int64_t size);
  /// `condition` is a scalar, or the value of a line.
  Line select(mlir::Value condition, Line chosen, Line other);
  /// `line` with `scalar` in its padding.
  Line pad(Line line, mlir::Value scalar);

  mlir::Value getLane(Line line, mlir::Value lane);
  Line setLane(Line line, mlir::Value lane, mlir::Value scalar);
  /// The last resort: a loop over the lanes of a line of `size`, which carries `state`.
  Values forEachLane(int64_t size, mlir::ValueRange state,
                     llvm::function_ref<Values(mlir::Value lane, mlir::ValueRange state)> body);
  Line generate(mlir::VectorType type, llvm::function_ref<mlir::Value(mlir::Value lane)> element);

  /// Applies `formula` to whole vectors if `hasInstruction` and they are held as they are, and else
  /// to scalars, lane by lane. Whole vectors of bf16 are given as f32.
  Lines compute(llvm::ArrayRef<Line> operands, mlir::TypeRange elements, bool hasInstruction,
                Formula formula);
  Line combineLines(mlir::vector::CombiningKind kind, Line first, Line second);
  /// The same bits as elements of another type, and of any width.
  Line bitCast(Line line, mlir::VectorType type);

  //===--- Permute.cpp ---===//

  /// The first lanes of `line`, or all of them and more padding.
  Line resize(Line line, int64_t size);
  Line interleave(llvm::ArrayRef<Line> fields);
  Lines deinterleave(Line records, int64_t count);
  /// Puts `length` lanes of `source`, from `from` on, into `dest` at `to`. All are in units of
  /// vscale. A `dest` with no value has nothing worth keeping.
  Line copy(Line source, int64_t from, int64_t length, Line dest, int64_t to);
  Lines recut(llvm::ArrayRef<Line> lines, Cut from, Cut to);
  /// Lane i holds the lane of the source k for which `indexOf(i, k)` is in range. It is given lane
  /// numbers as a scalar or a vector of integers.
  Line permute(llvm::ArrayRef<Line> sources, int64_t size,
               llvm::function_ref<mlir::Value(mlir::Value lanes, int64_t source)> indexOf);

  //===--- Memory.cpp ---===//

  // A `mask` or `other` with no value is absent.
  Line load(const Address &address, mlir::VectorType type, Line mask = {}, Line other = {});
  void store(const Address &address, Line line, Line mask = {});
  Line gather(const Address &address, Line offsets, mlir::VectorType type, Line mask, Line other);
  void scatter(const Address &address, Line offsets, Line line, Line mask);
  /// Whether one access takes records of `count` such fields apart, or puts them together.
  bool hasStructuredAccess(mlir::VectorType field, int64_t count) const;
  /// Both need such an access. `mask` has a lane for each record.
  Lines loadRecords(const Address &address, mlir::VectorType field, int64_t count, Line mask = {});
  void storeRecords(const Address &address, llvm::ArrayRef<Line> fields, Line mask = {});

  void note(mlir::Value result, llvm::StringRef instruction, int64_t count = 1);
  /// `number` as a scalar or vector of the type of `like`.
  mlir::Value constantLike(mlir::Value like, const Count &number);
  /// Whether elements of `type` are held as they are.
  static bool isNative(mlir::Type type);

  Machine &machine;

private:
  /// Whether an element of `type` takes several lanes.
  static bool isWide(mlir::Type type) { return getLaneBits(type) > 64; }
  int64_t paddedSize(int64_t size) const;
  int64_t countRegisters(mlir::Value vector) const;
  /// Hides the bits of a scalar of type `element`, if LLVM would otherwise make a vector of that
  /// type, which the machine lacks.
  mlir::Value keepScalar(mlir::Value bits, mlir::Type element);
  /// `compute` on whole vectors.
  Values computeWhole(llvm::ArrayRef<Line> operands, mlir::TypeRange elements, Formula formula);
  mlir::Value widenBFloats(mlir::Value bits);
  mlir::Value roundToBFloats(mlir::Value reals);
  /// The lanes of `vector` from `at` on, as a vector of `size`.
  mlir::Value part(mlir::Value vector, int64_t at, int64_t size);
  mlir::Value withSize(mlir::Value vector, int64_t size);
  mlir::Value call(llvm::StringRef intrinsic, mlir::Type result, mlir::ValueRange arguments);

  /// The vectors of integers on which the table and splice instructions work for lines of up to
  /// `size`. Null if there are none.
  mlir::VectorType getTableType(mlir::Type element, int64_t size, int64_t reach);
  mlir::Value toTableLanes(Line line, mlir::VectorType table);
  Line fromTableLanes(mlir::Value lanes, mlir::VectorType type);
  Line zipFields(llvm::ArrayRef<Line> fields);
  Lines unzipFields(Line records, int64_t count);
  Line shift(Line source, int64_t from, int64_t length, Line dest, int64_t to);

  mlir::Value asHolders(mlir::Value memory);
  /// The lanes that `mask` enables, less the padding.
  mlir::Value getEnabled(Line mask, int64_t size);
  mlir::Value getPointer(const Address &address);
  /// The interleave of `fields` as LLVM recognizes it next to an access.
  mlir::Value joinFields(mlir::ValueRange fields);
  Values splitFields(mlir::Value result, int64_t count);
  /// Whether each field is better off with a strided access of its own.
  bool prefersStrides(int64_t count) const;
  /// Both do nothing unless the records can be taken apart, or put together, by the access.
  Lines loadFields(Line records, int64_t count);
  bool storeFields(const Address &address, Line records);
  Address advance(Address address, const Count &elements);
};

} // namespace pleat::registers::scalable

#endif // PLEAT_REGISTERS_SCALABLE_LINES_H
