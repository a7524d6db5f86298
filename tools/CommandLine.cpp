#include "CommandLine.h"

#include "Backend/Backend.h"
#include "Driver/Pipeline.h"
#include "Help.h"
#include "Plan/PlanFile.h"
#include "Registers/Report.h"
#include "Runtime/Commands.h"
#include "Runtime/Emulator.h"
#include "Runtime/Kernel.h"
#include "Runtime/Models.h"
#include "Runtime/OutputFiles.h"
#include "Runtime/Supervisor.h"
#include "Runtime/Vulkan/Facts.h"
#include "Runtime/WeightSource.h"
#include "Target/Host.h"
#include "Tune/Command.h"
#include "Upstream/Rewrite.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace llvm;
using namespace pleat;

namespace {

constexpr int kBadProgram = 1;
constexpr int kBadUsage = 2;

constexpr StringLiteral kUsage =
    R"(Pleat compiles ONNX models and MLIR tensor programs to fast native code.

  pleat run     FILE [--entry NAME] [--input A.npy]... [--output R.npy]...
  pleat bench   FILE [--entry NAME] [--input A.npy]... [--profile]
  pleat check   FILE [--entry NAME] [--input A.npy]... [--stages]
  pleat compile FILE -o OUT.{so,o,s,ll,mlir,spv} [--header OUT.h]
  pleat explain FILE [-o OUT.html] [--profile]
  pleat tune    FILE -o PLANS.json [--budget SECONDS]
  pleat generate MODEL --prompt TEXT
  pleat ops     [--ops TABLE.yaml]...
  pleat target  [--target NAME] [--cpu NAME]
  pleat devices [--device N|NAME]
  pleat rewrites

FILE is MLIR text or bytecode, a model that ends in .onnx, or - for standard input.
pleat COMMAND --help lists the options, and pleat --version gives the version.
)";

enum class Accuracy : uint8_t { Fast, Precise };

/// The options belong to the subcommands, which keeps them apart from LLVM's own.
struct CommandLine {
  cl::SubCommand run{"run", "Compile a function and call it"};
  cl::SubCommand bench{"bench", "Compile a function and time it"};
  cl::SubCommand check{"check", "Compare a compiled function with the reference interpreter"};
  cl::SubCommand compile{"compile", "Compile every public function to a file"};
  cl::SubCommand explain{"explain", "Tell how a program was fused, tiled and put in registers"};
  cl::SubCommand tune{"tune", "Time other plans for a function, and save the fastest"};
  cl::SubCommand ops{"ops", "List the ops of the compute dialect"};
  cl::SubCommand facts{"target", "Show what Pleat knows of a target"};
  cl::SubCommand devices{"devices", "List the Vulkan devices, or the features and limits of one"};
  cl::SubCommand rewrites{"rewrites", "List the folds and patterns that Pleat applies"};
  cl::SubCommandGroup calling{&tune, &run, &bench, &check};
  cl::SubCommandGroup reporting{&bench, &explain};
  cl::SubCommandGroup all{&tune, &run, &bench, &check, &compile, &explain};
  cl::SubCommandGroup aimed{&tune, &run, &bench, &check, &compile, &explain, &facts};

  cl::opt<std::string> file{cl::Positional, cl::Required, cl::desc("FILE"), cl::sub(all)};
  cl::opt<std::string> entry{"entry", cl::value_desc("NAME"), cl::sub(calling), cl::sub(explain),
                             cl::desc("The function (default: the only public one, else main)")};
  cl::list<std::string> inputs{"input", cl::value_desc("[NAME=]A.npy"), cl::sub(calling),
                               cl::sub(explain),
                               cl::desc("The next argument, or the one of that name")};
  cl::list<std::string> sizes{"size",
                              cl::CommaSeparated,
                              cl::value_desc("NAME=N,..."),
                              cl::sub(reporting),
                              cl::sub(check),
                              cl::sub(tune),
                              cl::desc("The dynamic sizes of random arguments")};
  cl::list<std::string> outputs{"output", cl::value_desc("R.npy"), cl::sub(run),
                                cl::desc("Where the next result goes (default: printed)")};
  cl::opt<std::string> weights{"weights", cl::value_desc("W.safetensors"), cl::sub(all),
                               cl::desc("The program's parameters: a file, an index or a folder")};
  cl::opt<bool> stages{"stages", cl::sub(check),
                       cl::desc("Also interpret the program after each stage")};
  cl::opt<std::string> output{"o", cl::Required, cl::value_desc("OUT"), cl::sub(compile),
                              cl::desc("The file to make: .so, .o, .s, .ll, .mlir or .spv")};
  cl::opt<std::string> header{"header", cl::value_desc("OUT.h"), cl::sub(compile),
                              cl::desc("Also write a C header")};
  cl::opt<std::string> signatures{"signatures", cl::value_desc("OUT.json"), cl::sub(compile),
                                  cl::desc("Also describe the functions in JSON")};
  cl::opt<std::string> prefix{"prefix", cl::value_desc("TEXT"), cl::sub(compile),
                              cl::desc("Start the name of each exported function with this")};
  cl::opt<std::string> page{"o", cl::value_desc("OUT.html"), cl::sub(explain),
                            cl::desc("Write a page in place of text")};
  cl::opt<bool> profile{"profile", cl::sub(reporting),
                        cl::desc("Time each fusion group, and rank them by that")};
  cl::opt<bool> json{"json", cl::sub(reporting), cl::desc("Print the fusion groups as data")};
  cl::opt<bool> whole{"all", cl::sub(reporting), cl::desc("Cut no list short")};
  cl::opt<std::string> tuned{"o", cl::Required, cl::value_desc("PLANS.json"), cl::sub(tune),
                             cl::desc("The file of plans to make or update")};
  cl::opt<double> budget{"budget", cl::init(60), cl::value_desc("SECONDS"), cl::sub(tune),
                         cl::desc("About how long to search (default: 60); 0 runs nothing")};
  cl::opt<std::string> trials{"trials", cl::value_desc("LOG.jsonl"), cl::sub(tune),
                              cl::desc("Add a line for each plan that is timed")};
  cl::opt<std::string> target{"target", cl::init("native"), cl::value_desc("NAME"), cl::sub(aimed),
                              cl::desc("native (default), x86-64, aarch64-neon, aarch64-sve, "
                                       "aarch64-sme, riscv64-v or vulkan")};
  cl::opt<std::string> cpu{
      "cpu", cl::value_desc("NAME,..."), cl::sub(aimed),
      cl::desc("LLVM's names of CPUs, such as x86-64-v3; a library picks the best that runs")};
  cl::opt<int> vectorBits{"vector-bits", cl::value_desc("N"), cl::sub(all),
                          cl::desc("The emulated machine's length of vectors (default: 256)")};
  cl::opt<std::string> device{"device", cl::value_desc("N|NAME"), cl::sub(aimed), cl::sub(devices),
                              cl::desc("The Vulkan device, by its number or a part of its name")};
  cl::list<std::string> deviceLimits{"device-limits", cl::CommaSeparated,
                                     cl::value_desc("NAME=N,..."), cl::sub(aimed),
                                     cl::desc("Set Vulkan features and limits, or 'portable'")};
  cl::opt<int> threads{"threads", cl::init(kMaxThreads), cl::value_desc("N"), cl::sub(all),
                       cl::desc("The most threads that the code may use (default: no cap)")};
  cl::list<std::string> tables{"ops", cl::value_desc("TABLE.yaml"), cl::sub(all), cl::sub(ops),
                               cl::desc("Add a table of ops to the compute dialect")};
  cl::opt<std::string> plans{"plans", cl::value_desc("PLANS.json"), cl::sub(all),
                             cl::desc("Use these plans in place of the cost model's")};
  cl::opt<uint64_t> randomPlans{"random-plans", cl::value_desc("SEED"), cl::sub(all),
                                cl::desc("For testing: draw each plan from all the legal ones")};
  cl::opt<bool> noFloat{"no-float", cl::sub(all),
                        cl::desc("Refuse a program that needs floating point")};
  cl::opt<bool> strictFP{"strict-fp", cl::sub(all),
                         cl::desc("Keep the source's floating-point order and roundings")};
  cl::opt<Accuracy> math{"math", cl::init(Accuracy::Fast), cl::sub(all),
                         cl::desc("The accuracy of math functions"),
                         cl::values(clEnumValN(Accuracy::Fast, "fast", "within 3.5 ULP (default)"),
                                    clEnumValN(Accuracy::Precise, "precise", "within 1 ULP"))};
  cl::opt<bool> checkBounds{
      "check-bounds", cl::sub(all), cl::init(true),
      cl::desc("Check indices, sizes and divisions (default); =false trusts them")};
  cl::opt<bool> keepMemory{"keep-memory", cl::sub(all),
                           cl::desc("Keep the memory of temporaries from call to call")};
  cl::opt<bool> warnShuffles{"warn-shuffles", cl::sub(all),
                             cl::desc("Warn of each movement of lanes that is not free")};
  cl::opt<bool> applyTransforms{"apply-transforms", cl::sub(all),
                                cl::desc("First run the program's transform script")};
  cl::list<std::string> sharedLibs{"shared-libs", cl::CommaSeparated, cl::value_desc("A.so,..."),
                                   cl::sub(all), cl::desc("Libraries with the external functions")};
  cl::list<std::string> printAfter{"print-after", cl::CommaSeparated, cl::value_desc("STAGE,..."),
                                   cl::sub(all), cl::desc("Print the IR after a stage, or 'all'")};
  cl::opt<bool> timing{"timing", cl::sub(all), cl::desc("Show where compile time went")};
  cl::opt<bool> verifyEach{"verify-each", cl::sub(all), cl::desc("Verify the IR after every pass")};
};

Expected<std::vector<std::string>> parseStages(ArrayRef<std::string> names, const Target &target) {
  std::vector<std::string> stages;
  for (const PipelineStage &stage : pipeline()) {
    stages.emplace_back(stage.name);
    if (!stage.serves(target) && is_contained(names, stage.name))
      errs() << "warning: this target has no stage '" << stage.name << "' to print after\n";
  }
  for (const std::string &name : names)
    if (name != "all" && !is_contained(stages, name))
      return createStringError("unknown stage '" + name + "'; the stages are " +
                               join(stages, ", "));
  return is_contained(names, "all") ? stages : names.vec();
}

Expected<Format> parseFormat(StringRef path) {
  std::optional<Format> format = StringSwitch<std::optional<Format>>(sys::path::extension(path))
                                     .Case(".so", Format::SharedLibrary)
                                     .Case(".o", Format::Object)
                                     .Case(".s", Format::Assembly)
                                     .Case(".ll", Format::LlvmIr)
                                     .Case(".mlir", Format::Mlir)
                                     .Case(".spv", Format::Spirv)
                                     .Default(std::nullopt);
  if (!format)
    return createStringError("'" + path + "' must end in .so, .o, .s, .ll, .mlir or .spv");
  return *format;
}

/// No output may replace a file that the compiler reads, or another output.
Error checkDistinct(const Request &request, const CommandLine &line,
                    ArrayRef<std::string> externalData = {}) {
  std::vector<std::pair<std::string, StringRef>> inputs{
      {request.file == "-" ? "/dev/stdin" : request.file, "the program"}};
  for (const std::string &path : externalData)
    inputs.emplace_back(path, "the model's external data");
  for (const std::string &table : line.tables)
    inputs.emplace_back(table, "a table of ops");
  inputs.emplace_back(request.weights, "the weights");
  // `tune` may update the plans that it starts from.
  if (!line.tune || !sys::fs::equivalent(line.plans, line.tuned))
    inputs.emplace_back(line.plans, "the plans");
  if (line.tune)
    for (StringRef input : request.inputs)
      for (; !input.empty(); input = input.split('=').second)
        inputs.emplace_back(input, "an input");
  for (const std::string &library : request.compiler.sharedLibraries)
    inputs.emplace_back(library, "one of the --shared-libs");
  std::vector<std::string> paths = request.outputs;
  for (const std::string &path : {request.header, request.signatures, line.trials.getValue()})
    if (!path.empty())
      paths.push_back(path);
  if (request.format == Format::Spirv)
    for (const char *suffix : {kDescriptionSuffix, kDataSuffix})
      paths.push_back(request.outputs.front() + suffix);
  if (line.compile && !request.weights.empty())
    paths.push_back(request.outputs.front() + kWeightsSuffix);
  StringSet<> places;
  for (const std::string &path : paths) {
    if (isStream(path))
      continue;
    for (const auto &[input, role] : inputs)
      if (sys::fs::equivalent(path, input))
        return createStringError("the output '" + path + "' would replace " + role);
    // A path that cannot be resolved fails when it is written.
    if (!places.insert(expectedToOptional(resolvePath(path)).value_or(path)).second)
      return createStringError("the output '" + path + "' is named twice");
  }
  return Error::success();
}

/// Checks the options against the kind of target, and applies the limits to the portable GPU.
Error settleDevice(const CommandLine &line, Request &request) {
  std::shared_ptr<const Device> &device = request.compiler.codegen.target.device;
  if (!device) {
    if (request.format == Format::Spirv || !line.device.empty() || !line.deviceLimits.empty())
      return createStringError(".spv, --device and --device-limits need --target vulkan");
    return Error::success();
  }
  if (line.compile && request.format != Format::Spirv && request.format != Format::Mlir)
    return createStringError("for --target vulkan, '" + line.output +
                             "' must end in .spv or .mlir");
  if (!line.header.empty() || !line.signatures.empty())
    return createStringError("--target vulkan has no --header or --signatures; OUT.spv.json "
                             "describes the functions");
  Device limited = *device;
  Error error = vulkan::applyLimits(limited, line.deviceLimits, /*mayRaise=*/true);
  device = std::make_shared<Device>(limited);
  return error;
}

/// Of several CPUs, `compile` takes all. The other commands take the one that its output would
/// pick.
Error settleCpus(const CommandLine &line, CompilerOptions &options) {
  std::vector<Target> targets;
  SmallVector<StringRef> names;
  StringRef(line.cpu).split(names, ',');
  for (StringRef name : names) {
    if (name.trim().empty() && names.size() > 1)
      return createStringError("--cpu has an empty name");
    if (none_of(targets, [&](const Target &target) { return target.cpu == name.trim(); }))
      if (Error error = Target::lookup(line.target, name.trim()).moveInto(targets.emplace_back()))
        return error;
  }
  if (targets.size() > 1) {
    sortByFeatures(targets);
    for_each(targets, tuneForHost);
  }
  options.codegen.target =
      *std::find_if(targets.begin(), targets.end() - 1,
                    [](const Target &each) { return !errorToBool(checkRunsHere(each)); });
  if (line.compile && targets.size() > 1)
    options.versions = std::move(targets);
  return Error::success();
}

Expected<Request> makeRequest(const CommandLine &line) {
  Request request{.file = line.file,
                  .compiler = {.codegen = {.threads = line.threads,
                                           .strictFP = line.strictFP,
                                           .preciseMath = line.math == Accuracy::Precise,
                                           .checkBounds = line.checkBounds,
                                           .keepsMemory = line.keepMemory,
                                           .profile = line.profile || (line.bench && line.json)},
                               .noFloat = line.noFloat,
                               .applyTransforms = line.applyTransforms,
                               .sharedLibraries = {line.sharedLibs.begin(), line.sharedLibs.end()},
                               .verifyEach = line.verifyEach},
                  .timing = line.timing,
                  .checksStages = line.stages,
                  .printsJson = line.json,
                  .printsAll = line.whole,
                  .entry = line.entry,
                  .inputs = {line.inputs.begin(), line.inputs.end()},
                  .sizes = {line.sizes.begin(), line.sizes.end()},
                  .outputs = {line.outputs.begin(), line.outputs.end()},
                  .header = line.header,
                  .signatures = line.signatures,
                  .prefix = line.prefix,
                  .weights = line.weights,
                  .drawsWeights = !line.run && !line.compile};
  if (line.threads < 1 || line.threads > kMaxThreads)
    return createStringError("--threads must be from 1 to " + Twine(kMaxThreads));
  if (Error error = settleCpus(line, request.compiler))
    return error;
  if (line.vectorBits.getNumOccurrences() > 0) {
    request.vectorBits = line.vectorBits;
    if (Error error = checkVectorBits(request.compiler.codegen.target, line.vectorBits))
      return error;
  }
  if (Error error = parseStages(line.printAfter, request.compiler.codegen.target)
                        .moveInto(request.compiler.printAfter))
    return error;
  if (line.warnShuffles)
    request.compiler.codegen.onMovement = registers::warnOfShuffles;
  if (line.compile) {
    request.outputs = {line.output};
    if (Error error = parseFormat(line.output).moveInto(request.format))
      return error;
    if (!request.compiler.versions.empty() && request.format != Format::SharedLibrary &&
        request.format != Format::Object)
      return createStringError("with several CPUs, '" + line.output + "' must end in .so or .o");
  }
  if (line.explain && !line.profile && !(line.inputs.empty() && line.sizes.empty()))
    return createStringError("explain takes --size and --input only with --profile");
  if (line.tune) {
    request.outputs = {line.tuned};
    if (!(line.budget >= 0))
      return createStringError("--budget must be a number of seconds, or 0");
  }
  if (line.page.getNumOccurrences() > 0) {
    if (line.json)
      return createStringError("-o writes a page, and --json prints data; give one of them");
    request.outputs = {line.page};
    if (sys::path::extension(line.page) != ".html" && !isStream(line.page))
      return createStringError("'" + line.page + "' must end in .html");
  }
  if (Error error = settleDevice(line, request))
    return error;
  if (Error error = checkDistinct(request, line))
    return error;
  return request;
}

Error readTables(const CommandLine &line, compute::OpTable &table) {
  for (const std::string &path : line.tables)
    if (Error error = table.addFile(path))
      return make_error<DiagnosedError>(toString(std::move(error)));
  return Error::success();
}

Error readPlanBook(const CommandLine &line, std::shared_ptr<PlanBook> &book) {
  bool isRandom = line.randomPlans.getNumOccurrences() > 0;
  if (line.plans.getNumOccurrences() > 0 || isRandom)
    book = std::make_shared<PlanBook>();
  if (line.plans.getNumOccurrences() > 0)
    if (Error error = readPlans(line.plans).moveInto(*book))
      return make_error<DiagnosedError>(toString(std::move(error)));
  if (isRandom)
    book->random.emplace(line.randomPlans);
  return Error::success();
}

int report(Error error, int status) {
  if (!error)
    return 0;
  // What the program printed comes before the message.
  (void)std::fflush(stdout);
  handleAllErrors(
      std::move(error), [](const DiagnosedError &diagnostics) { diagnostics.log(errs()); },
      [](const ErrorInfoBase &other) { errs() << "error: " << other.message() << "\n"; });
  return status;
}

/// Gives the request the model's program, and its weights unless it has others or needs none.
int useModel(const CommandLine &line, Request &request) {
  bool needsWeights = !line.explain || line.profile;
  Expected<ImportedModel> model =
      importModel(request.file, needsWeights && request.weights.empty());
  if (!model)
    return report(model.takeError(), kBadProgram);
  request.imported = model->program;
  if (request.weights.empty())
    request.weights = model->weights;
  return report(checkDistinct(request, line, model->sources), kBadUsage);
}

} // namespace

int pleat::runCommandLine(int argc, char **argv) {
  StringRef command = argc > 1 ? argv[1] : "";
  if (command == "--version") {
    printVersion(outs());
    return 0;
  }
  if (command == "--help" || command == "-h") {
    outs() << kUsage << examplesOf("");
    return 0;
  }
  if (command == "generate")
    return report(becomePython("pleat.llm", ArrayRef(argv + 2, argv + argc)), kBadProgram);
  if (!is_contained({"run", "bench", "check", "compile", "explain", "tune", "ops", "target",
                     "devices", "rewrites"},
                    command)) {
    if (!command.empty())
      errs() << "error: unknown command '" << command << "'\n\n";
    errs() << kUsage;
    return kBadUsage;
  }
  CommandLine line;
  cl::SetVersionPrinter(printVersion);
  cl::extrahelp examples(examplesOf(command));
  if (!cl::ParseCommandLineOptions(argc, argv, "", &errs()))
    return kBadUsage;
  auto table = std::make_shared<compute::OpTable>();
  if (Error error = readTables(line, *table))
    return report(std::move(error), kBadProgram);
  if (line.ops)
    return supervise([&] { return report(opsCommand(*table), kBadProgram); });
  if (line.rewrites) {
    outs() << join(upstream::listRewrites(), "\n") << "\n";
    return 0;
  }
  if (line.devices)
    return supervise([&] { return report(devicesCommand(line.device), kBadProgram); });
  Expected<Request> request = makeRequest(line);
  if (!request)
    return report(request.takeError(), kBadUsage);
  if (line.facts && line.device.empty())
    return report(targetCommand(*request), kBadProgram);
  request->compiler.ops = table;
  if (Error error = readPlanBook(line, request->compiler.codegen.plans))
    return report(std::move(error), kBadProgram);
  if (int status = isModel(request->file) ? useModel(line, *request) : 0)
    return status;
  auto *perform = line.run       ? runCommand
                  : line.bench   ? benchCommand
                  : line.check   ? checkCommand
                  : line.facts   ? targetCommand
                  : line.compile ? compileCommand
                                 : explainCommand;
  bool needsDevice =
      request->compiler.codegen.target.device &&
      (line.run || line.bench || line.check || line.tune || line.profile || !line.device.empty());
  return supervise([&] {
    Error error =
        needsDevice ? useDevice(*request, line.device, line.deviceLimits) : Error::success();
    if (error)
      return report(std::move(error), kBadProgram);
    return report(line.tune ? tuneCommand(*request, line.budget, line.trials) : perform(*request),
                  kBadProgram);
  });
}
