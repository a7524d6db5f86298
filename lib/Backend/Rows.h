#ifndef PLEAT_BACKEND_ROWS_H
#define PLEAT_BACKEND_ROWS_H

#include "Backend/Support/Tables.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

namespace pleat {

/// Builds the tables of Support/Tables.h. A row is a list of its members, in their order.
class RowBuilder : public llvm::IRBuilder<> {
public:
  explicit RowBuilder(llvm::Module &module) : IRBuilder(module.getContext()), module(module) {}

  llvm::Constant *null() { return llvm::Constant::getNullValue(getPtrTy()); }
  llvm::Constant *orNull(llvm::Constant *address) { return address ? address : null(); }

  /// The address of a constant. Equal ones share it.
  llvm::Constant *addressOf(llvm::Constant *value) {
    llvm::Constant *&address = addresses[value];
    if (!address)
      address = new llvm::GlobalVariable(module, value->getType(), /*isConstant=*/true,
                                         llvm::GlobalValue::PrivateLinkage, value, "pleat.table");
    return address;
  }

  llvm::Constant *string(llvm::StringRef text) {
    return addressOf(llvm::ConstantDataArray::getString(getContext(), text));
  }

  llvm::Constant *row(llvm::ArrayRef<llvm::Constant *> members) {
    return llvm::ConstantStruct::getAnon(getContext(), members);
  }

  /// Defines a symbol that the support routines read.
  llvm::GlobalVariable *define(llvm::StringRef name, llvm::Constant *value) {
    return new llvm::GlobalVariable(module, value->getType(), /*isConstant=*/true,
                                    llvm::GlobalValue::InternalLinkage, value, name);
  }

  /// Defines a table that ends with a row of zeros.
  template <typename Row>
  llvm::GlobalVariable *defineList(llvm::StringRef name, llvm::SmallVector<llvm::Constant *> rows) {
    rows.push_back(llvm::Constant::getNullValue(words(sizeof(Row))));
    return define(name, row(rows));
  }

  llvm::Type *words(size_t bytes) { return llvm::ArrayType::get(getInt64Ty(), bytes / 8); }

  llvm::Module &module;

private:
  llvm::DenseMap<llvm::Constant *, llvm::Constant *> addresses;
};

} // namespace pleat

#endif // PLEAT_BACKEND_ROWS_H
