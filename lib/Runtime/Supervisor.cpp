// A handler inside the process could not report a stack overflow on a worker thread, nor a kill
// for want of memory. A parent that only waits can report anything.

#include "Runtime/Supervisor.h"

#include "llvm/Support/Error.h"
#include "llvm/Support/raw_ostream.h"
#include "llvm/Support/thread.h"

#include <array>
#include <csignal>
#include <cstring>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace llvm;

namespace pleat {
namespace {

/// MLIR and LLVM recurse along chains of values. Only the pages that are touched cost memory.
constexpr unsigned kStackBytes = 256U << 20;

struct LastWords {
  std::array<char, 2048> what;
  std::array<char, 256> advice;
  std::array<char, 1 << 16> notes;
};

/// In memory that both processes see.
LastWords *lastWords() {
  static void *shared =
      mmap(nullptr, sizeof(LastWords), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  return shared == MAP_FAILED ? nullptr : static_cast<LastWords *>(shared);
}

/// Saves what the program has printed so far, and dies of the same signal.
void flushAndDie(int signal) {
  fflush_unlocked(stdout);
  (void)std::raise(signal);
}

[[noreturn]] void runChild(function_ref<int()> job) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  struct sigaction action{};
  action.sa_handler = flushAndDie;
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  for (int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP})
    sigaction(signal, &action, nullptr);
  int status = 1;
  llvm::thread(std::optional(kStackBytes), [&] { status = job(); }).join();
  // Tearing down LLVM and the program's libraries would only take time.
  (void)std::fflush(nullptr);
  std::_Exit(status);
}

} // namespace

int supervise(function_ref<int()> job) {
  // A closed pipe or a full quota is then an error like any other.
  (void)std::signal(SIGPIPE, SIG_IGN);
  (void)std::signal(SIGXFSZ, SIG_IGN);
  (void)std::signal(SIGCHLD, SIG_DFL);
  pid_t child = lastWords() ? fork() : -1;
  if (child == 0)
    runChild(job);
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0) {
    errs() << "error: cannot start a process: " << errnoAsErrorCode().message() << "\n";
    return 1;
  }
  if (WIFEXITED(status))
    return WEXITSTATUS(status);
  errs() << "error: " << lastWords()->what.data() << " (" << strsignal(WTERMSIG(status)) << ")"
         << lastWords()->advice.data() << "\n"
         << lastWords()->notes.data();
  return 1;
}

void onCrashSay(const Twine &what, const Twine &advice) {
  LastWords &words = *lastWords();
  (void)std::snprintf(words.what.data(), words.what.size(), "%s", what.str().c_str());
  (void)std::snprintf(words.advice.data(), words.advice.size(), "%s", advice.str().c_str());
}

void onCrashNote(StringRef notes) {
  LastWords &words = *lastWords();
  (void)std::snprintf(words.notes.data(), words.notes.size(), "%s", notes.str().c_str());
}

} // namespace pleat
