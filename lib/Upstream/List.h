// The form of the list in List.cpp, for the code that applies it.

#ifndef PLEAT_UPSTREAM_LIST_H
#define PLEAT_UPSTREAM_LIST_H

#include "Upstream/Rewrite.h"

namespace pleat::upstream {

/// A rewrite of one op, in one of two ways.
struct Rule {
  std::string name;
  llvm::SmallVector<mlir::TypeID, 1> ops;
  /// Gives what the op's one result equals, that result if it changed the op itself, or null.
  std::function<mlir::Value(mlir::Operation *, mlir::OpBuilder &)> fold;
  /// Tells whether it changed anything. Only `simplify` runs these.
  std::function<bool(mlir::Operation *, mlir::RewriterBase &)> simplify;
};

llvm::ArrayRef<Rule> rules();

/// The patterns that upstream adds in one call, which a caller asks for as part of `Use`.
template <typename Use, typename... Context>
struct PatternGroup {
  llvm::StringLiteral name;
  Use use;
  void (*add)(mlir::RewritePatternSet &, Context...);
};

enum class Conversion : uint8_t { Calls, Branches, Declarations, LLVM, Tosa };

llvm::ArrayRef<PatternGroup<Expansion>> expansions();
llvm::ArrayRef<PatternGroup<Conversion, const mlir::TypeConverter *>> conversions();

/// The transforms that Borrowed.cpp calls by themselves.
llvm::ArrayRef<llvm::StringLiteral> transforms();

/// The rules for ops of the kind of `op`, in the list's order.
llvm::ArrayRef<const Rule *> rulesFor(mlir::Operation *op);

/// Runs the folds of `op`, until one applies. The result is as for `Rule::fold`.
mlir::Value foldOnce(mlir::Operation *op, mlir::OpBuilder &b);

/// Runs the folder that the op's dialect gave it.
mlir::Value runFolder(mlir::Operation *op, mlir::OpBuilder &b);

/// Whether `PLEAT_REWRITE_LOG` names a file, to which `log` appends each name once.
bool isLogging();
void log(llvm::StringRef name);

/// Calls `add`, and has `log` called with `name` whenever one of the new patterns applies.
void addLogged(mlir::RewritePatternSet &patterns, llvm::StringRef name,
               llvm::function_ref<void()> add);
void log(const mlir::Pattern &pattern);

} // namespace pleat::upstream

#endif // PLEAT_UPSTREAM_LIST_H
