// The reference interpreter as an oracle for tests: it answers each line of JSON on standard input
// with one on standard output. docs/reference/checking.md lists the keys.

#include "Driver/Parse.h"
#include "Reference/Interpreter.h"
#include "Runtime/Array.h"
#include "Support/Steps.h"
#include "pleat/Dialect/Compute/Compute.h"
#include "pleat/Driver/Registration.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/thread.h"

#include <deque>
#include <iostream>
#include <set>

using namespace mlir;
using namespace pleat;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
namespace json = llvm::json;

namespace {

constexpr unsigned kStackBytes = 256U << 20;
/// In the order of `Fault::Kind`.
constexpr const char *kStatuses[] = {"undefined", "misuse",      "unknown",
                                     "assertion", "unsupported", "too long"};
constexpr StringLiteral kDialects[] = {"abstract", "affine",  "arith", "bufferization", "cf",
                                       "complex",  "compute", "func",  "index",         "kernel",
                                       "lanes",    "linalg",  "math",  "memref",        "registers",
                                       "scf",      "tensor",  "ub",    "vector"};

ArrayRef<json::Value> listOf(const json::Object &object, StringRef key) {
  const json::Array *list = object.getArray(key);
  return list ? ArrayRef(list->data(), list->size()) : ArrayRef<json::Value>();
}

SmallVector<int64_t> numbersOf(const json::Object &object, StringRef key) {
  return llvm::map_to_vector(listOf(object, key), [](const json::Value &number) {
    return number.getAsInteger().value_or(-1);
  });
}

std::string describe(const reference::Fault &fault) {
  std::string text;
  for (const reference::Finding &finding : fault.findings)
    text += (text.empty() ? "" : "\n") + describePlace(finding.op->getLoc()) + "'" +
            finding.op->getName().getStringRef().str() + "' " + finding.message;
  return json::fixUTF8(text);
}

Error save(const Twine &path, ElementType element, ArrayRef<int64_t> shape, StringRef bytes) {
  Expected<Array> array = Array::allocate(element, shape);
  if (!array)
    return array.takeError();
  llvm::copy(bytes, array->bytes().begin());
  return llvm::writeToOutput(path.str(), [&](raw_ostream &os) {
    writeNpy(*array, os);
    return Error::success();
  });
}

class Oracle {
public:
  explicit Oracle(MLIRContext &context) : context(context) {
    context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) {
      errors += describePlace(diagnostic.getLocation()) + diagnostic.str() + "\n";
    });
  }

  Expected<json::Object> answer(StringRef line) {
    Expected<json::Value> parsed = json::parse(line);
    if (!parsed)
      return parsed.takeError();
    const json::Object *request = parsed->getAsObject();
    if (!request)
      return createStringError("a request is an object");
    if (Error error = load(*request))
      return error;
    if (!module)
      return createStringError("there is no program");
    std::optional<StringRef> entry = request->getString("entry");
    auto functions = module->getOps<func::FuncOp>();
    auto found = llvm::find_if(functions, [&](func::FuncOp function) {
      return entry ? function.getName() == *entry : function.isPublic();
    });
    if (!entry && !request->get("inputs"))
      return json::Object{{"status", "ok"}};
    if (found == functions.end())
      return createStringError("there is no such function");
    func::FuncOp function = *found;
    return call(function, *request);
  }

private:
  Error load(const json::Object &request) {
    std::unique_ptr<llvm::MemoryBuffer> text;
    if (std::optional<StringRef> source = request.getString("source")) {
      text = llvm::MemoryBuffer::getMemBufferCopy(*source, "source");
    } else if (std::optional<StringRef> path = request.getString("module")) {
      if (Error error = llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(*path)).moveInto(text))
        return llvm::createFileError(*path, std::move(error));
    } else {
      return Error::success();
    }
    llvm::SourceMgr sources;
    errors.clear();
    module = parseProgram(std::move(text), sources, context);
    return module ? Error::success() : createStringError(errors);
  }

  /// The first of `bytes` are the request's buffers.
  static Error readData(ArrayRef<json::Value> list, std::deque<std::string> &bytes,
                        std::vector<reference::Data> &data) {
    for (const json::Value &given : list) {
      if (const json::Object *inlined = given.getAsObject()) {
        reference::Data &one = data.emplace_back(numbersOf(*inlined, "shape"));
        std::optional<int64_t> buffer = inlined->getInteger("buffer");
        if (buffer && (*buffer < 0 || *buffer >= std::ssize(bytes)))
          return createStringError("there is no buffer " + Twine(*buffer));
        one.bytes = buffer
                        ? bytes[*buffer]
                        : bytes.emplace_back(llvm::fromHex(inlined->getString("hex").value_or("")));
        if (buffer)
          one.offset = inlined->getInteger("offset").value_or(0);
        one.strides = numbersOf(*inlined, "strides");
        continue;
      }
      StringRef path = given.getAsString().value_or("");
      auto file = llvm::MemoryBuffer::getFile(path);
      if (!file)
        return llvm::createFileError(path, file.getError());
      Expected<Array> array = parseNpy((*file)->getBuffer());
      if (!array)
        return llvm::createFileError(path, array.takeError());
      data.push_back({SmallVector<int64_t>(array->shape()),
                      bytes.emplace_back(array->bytes().begin(), array->bytes().end())});
    }
    return Error::success();
  }

  /// Into the file `path`, or else into the answer.
  static Expected<json::Object> deliver(const reference::Output &output,
                                        std::optional<StringRef> path) {
    json::Object about{
        {"undefined", output.undefined}, {"unbounded", output.unbounded}, {"bounds", nullptr}};
    StringRef bounds(reinterpret_cast<const char *>(output.bounds.data()),
                     output.bounds.size() * sizeof(double));
    if (!path) {
      about["shape"] = json::Array(output.shape);
      about["hex"] = llvm::toHex(output.bytes);
      if (!bounds.empty())
        about["bounds"] = llvm::toHex(bounds);
      return about;
    }
    Expected<Signature> signature =
        Signature::describe("", FunctionType::get(output.element.getContext(), output.element, {}));
    if (!signature)
      return signature.takeError();
    if (Error error = save(*path, signature->arguments[0].element, output.shape, output.bytes))
      return error;
    if (bounds.empty())
      return about;
    about["bounds"] = (*path + ".bounds.npy").str();
    if (Error error = save(*path + ".bounds.npy", {TypeCode::Float, 8}, output.shape, bounds))
      return error;
    return about;
  }

  static Expected<json::Object> call(func::FuncOp function, const json::Object &request) {
    std::deque<std::string> bytes;
    for (const json::Value &buffer : listOf(request, "buffers"))
      bytes.push_back(llvm::fromHex(buffer.getAsString().value_or("")));
    std::vector<reference::Data> inputs, actual;
    if (Error error = joinErrors(readData(listOf(request, "inputs"), bytes, inputs),
                                 readData(listOf(request, "actual"), bytes, actual)))
      return error;
    reference::Options options{.vscale = request.getInteger("vscale").value_or(1),
                               .strictFP = request.getBoolean("strict_fp").value_or(false),
                               .maxSteps = request.getInteger("max_steps").value_or(0)};
    if (request.getBoolean("precise_math").value_or(false))
      options.mathUlps = 1;
    reference::Outcome outcome = reference::interpret(function, inputs, options);

    json::Object reply{{"status", "ok"},
                       {"printed", json::fixUTF8(outcome.printed.text)},
                       {"fragile", outcome.fragile != nullptr}};
    if (request.getBoolean("list_ops").value_or(false)) {
      std::set<StringRef> names;
      for (Block *block : outcome.blocks)
        for (Operation &op : *block)
          names.insert(op.getName().getStringRef());
      reply["ops"] = json::Array(names);
    }
    if (outcome.fault) {
      reply["status"] = kStatuses[static_cast<int>(outcome.fault->kind)];
      reply["message"] = describe(*outcome.fault);
      reply["op"] = outcome.fault->findings.front().op->getName().getStringRef();
      return reply;
    }
    if (outcome.undefinedOutput)
      reply["message"] = describe(*outcome.undefinedOutput);
    ArrayRef<json::Value> paths = listOf(request, "outputs");
    json::Array outputs, differences;
    for (auto [number, output] : llvm::enumerate(outcome.outputs)) {
      Expected<json::Object> about =
          deliver(output, number < paths.size() ? paths[number].getAsString() : std::nullopt);
      if (!about)
        return about.takeError();
      outputs.push_back(std::move(*about));
      if (number < actual.size())
        if (std::optional<std::string> difference = findDifference(output, actual[number]))
          differences.push_back(json::Object{{"output", number}, {"message", *difference}});
    }
    reply["outputs"] = std::move(outputs);
    reply["differences"] = std::move(differences);
    return reply;
  }

  MLIRContext &context;
  OwningOpRef<ModuleOp> module;
  std::string errors;
};

void listOps(MLIRContext &context) {
  for (StringRef dialect : kDialects)
    context.getOrLoadDialect(dialect);
  for (RegisteredOperationName name : context.getRegisteredOperations())
    if (llvm::is_contained(kDialects, name.getDialectNamespace()))
      llvm::outs() << name << (reference::hasSemantics(name) ? " yes\n" : " no\n");
}

void serve(MLIRContext &context) {
  Oracle oracle(context);
  for (std::string line; std::getline(std::cin, line);) {
    Expected<json::Object> reply = oracle.answer(line);
    if (!reply)
      reply = json::Object{{"status", "invalid"},
                           {"message", json::fixUTF8(llvm::toString(reply.takeError()))}};
    llvm::outs() << json::Value(std::move(*reply)) << "\n";
    llvm::outs().flush();
  }
}

} // namespace

int main(int argc, char **argv) {
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerDialects(registry);
  compute::registerOpsOption(registry);
  llvm::cl::opt<bool> lists("list-ops", llvm::cl::desc("Tell which ops have semantics"));
  llvm::cl::ParseCommandLineOptions(argc, argv);
  std::ios::sync_with_stdio(false);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.allowUnregisteredDialects();
  llvm::thread(std::optional(kStackBytes), [&] { (lists ? listOps : serve)(context); }).join();
  return 0;
}
