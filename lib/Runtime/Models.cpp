#include "Runtime/Models.h"

#include "Driver/Compiler.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

#include <csignal>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace llvm;

namespace pleat {
namespace {

constexpr StringLiteral kInstallAdvice =
    "run pip install 'pleat-mlir[onnx]', or set PLEAT_PYTHON to a Python that has it";

struct Python {
  /// A path, or a name on `PATH`.
  std::string program = "python3";
  /// A folder to look in first for the package.
  std::string packages;
};

std::string readOrEmpty(const Twine &path) {
  ErrorOr<std::unique_ptr<MemoryBuffer>> file = MemoryBuffer::getFile(path);
  return file ? (*file)->getBuffer().str() : "";
}

/// The checkout that the tree `build` lies in or was configured from. Empty for any other folder.
std::string findCheckout(StringRef build) {
  std::string cache = readOrEmpty(build + "/CMakeCache.txt");
  StringRef source = StringRef(cache).split("\nPleat_SOURCE_DIR:STATIC=").second.split('\n').first;
  for (StringRef folder : {sys::path::parent_path(build), source})
    if (!source.empty() && sys::fs::exists(folder + "/python/pleat/__init__.py"))
      return folder.str();
  return "";
}

Python findPython() {
  std::string self = sys::fs::getMainExecutable("pleat", nullptr);
  StringRef root = sys::path::parent_path(sys::path::parent_path(self));
  Python python;
  if (std::string checkout = findCheckout(root); !checkout.empty()) {
    python.packages = checkout + "/python";
    if (std::string own = checkout + "/.venv/bin/python"; sys::fs::can_execute(own))
      python.program = own;
  }
  if (std::string chosen = sys::Process::GetEnv("PLEAT_PYTHON").value_or(""); !chosen.empty())
    python.program = chosen;
  return python;
}

std::vector<std::string> environmentOf(const Python &python) {
  std::vector<std::string> variables;
  SmallVector<StringRef, 2> folders{python.packages};
  for (char **each = environ; *each; ++each) {
    if (StringRef variable = *each; variable.consume_front("PYTHONPATH="))
      folders.push_back(variable);
    else
      variables.emplace_back(variable);
  }
  // An empty entry would be the working folder.
  erase(folders, "");
  if (!folders.empty())
    variables.push_back("PYTHONPATH=" + join(folders, ":"));
  return variables;
}

/// While it lives, the signals that would end the process wait, so that it can tidy up first.
class HeldSignals {
public:
  HeldSignals() {
    (void)std::signal(SIGCHLD, SIG_DFL);
    sigemptyset(&held);
    for (int number : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM})
      if (struct sigaction action{};
          sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
        sigaddset(&held, number);
    sigprocmask(SIG_BLOCK, &held, &original);
  }
  HeldSignals(const HeldSignals &) = delete;
  HeldSignals &operator=(const HeldSignals &) = delete;
  ~HeldSignals() {
    if (received != 0)
      (void)std::raise(received);
    sigprocmask(SIG_SETMASK, &original, nullptr);
  }

  /// Gives the status of `child`, which is killed if one of the signals comes.
  int waitFor(pid_t child) {
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
      if (int number = sigwaitinfo(&held, nullptr); number > 0 && number != SIGCHLD) {
        received = number;
        kill(child, SIGKILL);
      }
    }
    return status;
  }

  sigset_t original{};

private:
  sigset_t held{};
  int received = 0;
};

SmallVector<char *> listOf(std::vector<std::string> &words) {
  SmallVector<char *> list = map_to_vector(words, [](std::string &word) { return word.data(); });
  list.push_back(nullptr);
  return list;
}

/// Gives the status, as `waitpid` does. All that the command prints goes to the file `log`.
Expected<int> runLogged(std::vector<std::string> command, std::vector<std::string> environment,
                        const std::string &log, HeldSignals &signals) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT,
                                   S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &signals.original);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  int error = posix_spawnp(&child, command.front().c_str(), &files, &attributes,
                           listOf(command).data(), listOf(environment).data());
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (error != 0)
    return errorCodeToError(std::error_code(error, std::generic_category()));
  return signals.waitFor(child);
}

Error explainFailure(StringRef model, const Python &python, int status, StringRef log) {
  auto refuse = [&](const Twine &why) {
    return createStringError("cannot import '" + model + "': " + python.program + why);
  };
  if (WIFSIGNALED(status))
    return refuse(Twine(" was killed (") + strsignal(WTERMSIG(status)) + ")");
  if (StringRef missing = log.rsplit("ModuleNotFoundError: No module named '").second;
      !missing.empty())
    return refuse(" has no module '" + missing.split('\'').first + "'; " + kInstallAdvice);
  if (log.contains("error: "))
    return make_error<DiagnosedError>(log.str());
  return refuse(" ended with status " + Twine(WEXITSTATUS(status)) + "; " + kInstallAdvice +
                (log.empty() ? "" : "\n") + log.rtrim());
}

/// A path by which the file can still be opened once its folder is gone.
Expected<std::string> keepOpen(const std::string &path) {
  int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0)
    return createFileError(path, errnoAsErrorCode());
  return "/proc/self/fd/" + std::to_string(descriptor);
}

} // namespace

bool isModel(StringRef file) { return file.ends_with_insensitive(".onnx"); }

Error becomePython(StringRef module, ArrayRef<char *> arguments) {
  Python python = findPython();
  setenv("PLEAT_COMPILER", sys::fs::getMainExecutable("pleat", nullptr).c_str(), /*overwrite=*/1);
  std::vector<std::string> command{python.program, "-P", "-m", module.str()},
      environment = environmentOf(python);
  append_range(command, arguments);
  execvpe(python.program.c_str(), listOf(command).data(), listOf(environment).data());
  return createStringError("cannot run " + python.program + " (" + errnoAsErrorCode().message() +
                           "); set PLEAT_PYTHON to a Python that has 'pleat-mlir[llm]'");
}

Expected<ImportedModel> importModel(StringRef model, bool withWeights) {
  HeldSignals signals;
  SmallString<128> temporaries;
  sys::path::system_temp_directory(/*erasedOnReboot=*/true, temporaries);
  std::string folder = (temporaries + "/pleat-XXXXXX").str();
  if (!mkdtemp(folder.data()))
    return createStringError("cannot create a temporary folder in " + temporaries + ": " +
                             errnoAsErrorCode().message());
  scope_exit tidy([&] { std::ignore = sys::fs::remove_directories(folder); });

  Python python = findPython();
  std::string program = folder + "/model.mlir", weights = folder + "/model.safetensors";
  // With -P, no module comes from the working folder, which may be that of a stranger's model.
  std::vector<std::string> command{python.program,
                                   "-P",
                                   "-m",
                                   "pleat.frontends.onnx",
                                   "--program=" + program,
                                   "--sources=" + folder + "/sources"};
  if (withWeights)
    command.push_back("--weights=" + weights);
  append_values(command, "--", model.str());
  Expected<int> status = runLogged(command, environmentOf(python), folder + "/log", signals);
  if (!status)
    return createStringError("cannot import '" + model + "': cannot run " + python.program + " (" +
                             toString(status.takeError()) + "); " + kInstallAdvice);
  std::string log = readOrEmpty(folder + "/log");
  if (*status != 0)
    return explainFailure(model, python, *status, log);
  errs() << log;

  ImportedModel imported;
  if (Error error = keepOpen(program).moveInto(imported.program))
    return error;
  if (withWeights)
    if (Error error = keepOpen(weights).moveInto(imported.weights))
      return error;
  std::string sources = readOrEmpty(folder + "/sources");
  for (StringRef source : split(sources, '\0'))
    imported.sources.emplace_back(source);
  return imported;
}

} // namespace pleat
