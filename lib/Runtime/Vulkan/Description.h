// A module's description as docs/reference/vulkan-format.md has it, with numbers for its names.

#ifndef PLEAT_RUNTIME_VULKAN_DESCRIPTION_H
#define PLEAT_RUNTIME_VULKAN_DESCRIPTION_H

#include "Runtime/Vulkan/Recordings.h"

#include "llvm/ADT/StringMap.h"

namespace pleat::vulkan {

struct Expression {
  enum Kind : uint8_t { Number, Variable, Bytes, Select, Binary };
  Kind kind = Number;
  /// The number, the variable or the buffer.
  int64_t value = 0;
  uint64_t (*apply)(uint64_t, uint64_t) = nullptr;
  std::vector<Expression> operands;
};

struct Step {
  enum Kind : uint8_t {
    Set,
    Allocate,
    Alias,
    Release,
    Dispatch,
    Copy,
    Write,
    Read,
    If,
    While,
    Check,
    Report,
    Enter,
    Leave
  };
  Kind kind = Set;
  /// Those of the step's keys, in the order of the table in Description.cpp.
  llvm::SmallVector<size_t, 4> buffers;
  std::vector<Expression> numbers;
  std::array<std::vector<Step>, 2> parts;
  /// The variable that is set, or the kernel.
  size_t target = 0;
  /// The place, or the message of a check.
  std::string text;
};

struct OperandType {
  std::string type, name, element;
  /// DLPack's.
  int64_t typeCode = 0;
  int64_t elementBytes = 1;
  bool isSignless = false, isWritable = false;
  size_t buffer = 0;
  std::vector<Expression> shape, strides;
};

struct Function {
  std::string name, place;
  std::vector<OperandType> arguments, results;
  std::vector<Step> steps;
};

struct Description {
  /// `data` must outlive the result.
  static llvm::Expected<Description> parse(llvm::StringRef text, llvm::StringRef data);

  struct Kernel {
    Shader shader;
    llvm::SmallVector<bool> writes;
  };
  struct Global {
    size_t buffer;
    int64_t bytes;
    llvm::StringRef contents;
    bool isWritable;
    /// Whether it is only a kernel's scratch memory.
    bool isWorkspace;
  };
  struct Weight {
    size_t buffer;
    int64_t bytes;
    /// What makes it of earlier weights. A parameter has none.
    std::optional<size_t> preparation;
    std::string parameter;
    std::vector<size_t> inputs;
    /// Whether calls read it.
    bool isKept, isWritable;
  };

  std::vector<std::string> features, failures, multiplies;
  /// The least that the device must have. The three sizes of a workgroup end in X, Y and Z.
  llvm::StringMap<int64_t> limits;
  int64_t subgroupSize = 0;
  uint64_t fingerprint = 0;
  std::vector<Kernel> kernels;
  std::vector<Global> globals;
  std::vector<Weight> weights;
  std::vector<Function> functions, preparations;
  size_t bufferCount = 0, variableCount = 0;
};

} // namespace pleat::vulkan

#endif // PLEAT_RUNTIME_VULKAN_DESCRIPTION_H
