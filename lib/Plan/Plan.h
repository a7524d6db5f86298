// A formula says what is computed, and a plan says how. A plan is a value that holds no IR:
//
//     {"method": "product", "lanes": "j", "tile": [6, 16], "depth": 256, "threads": "i"}
//
// It names the loops of the formula. Whatever it leaves out is left to the cost model.

#ifndef PLEAT_LIB_PLAN_PLAN_H
#define PLEAT_LIB_PLAN_PLAN_H

#include "pleat/Target/Target.h"

#include "llvm/Support/JSON.h"

#include <random>

namespace pleat {

/// Where something stands in a file of plans. Zero for what came from no file.
struct FilePlace {
  unsigned line = 0, column = 0;
};

struct Setting {
  std::string name;
  llvm::json::Value value;
  /// The other values that are worth timing, the most promising first.
  std::vector<llvm::json::Value> alternatives;
  FilePlace place;

  bool operator==(const Setting &other) const { return name == other.name && value == other.value; }
};

struct Plan {
  /// In the order in which they are decided. Each may depend on those before it.
  std::vector<Setting> settings;
  /// The plans of the stages, where there are several.
  std::vector<Plan> parts;
  FilePlace place;

  const Setting *find(llvm::StringRef name) const;
  bool operator==(const Plan &other) const {
    return settings == other.settings && parts == other.parts;
  }
};

/// JSON on one line, with a space after each comma.
std::string printValue(const llvm::json::Value &value);
/// JSON, with a line for each part. Lines after the first start with `indent`.
std::string printPlan(const Plan &plan, llvm::StringRef indent = "");

/// What a plan is filed under: a digest of the printed formula, and the machine.
std::string keyOfFormula(llvm::StringRef formula);
std::string keyOfTarget(const Target &target);

/// Plans that take the place of the cost model's.
struct PlanBook {
  struct Entry {
    std::string target, formula;
    /// What a person knows the group by. It takes no part in matching.
    std::string about;
    Plan plan;
    FilePlace place;
    /// Set when a group of the program takes it.
    bool wasUsed = false;
  };

  /// The file, for messages.
  std::string path;
  std::vector<Entry> entries;
  /// Whether the cost model's choice stands in for an illegal one, which is otherwise an error.
  bool isLenient = false;
  /// If set, a group with no entry gets a plan that is drawn from all its legal ones.
  std::optional<std::mt19937_64> random;
};

} // namespace pleat

#endif // PLEAT_LIB_PLAN_PLAN_H
