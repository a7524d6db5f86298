#include "Runtime/Commands.h"
#include "Runtime/Emulator.h"
#include "Runtime/Kernel.h"
#include "Runtime/OutputFiles.h"

using namespace llvm;

namespace pleat {

Error targetCommand(const Target &target) {
  std::string runs = "yes";
  if (target.device)
    runs = "on a device";
  else if (needsEmulator(target, std::nullopt))
    runs = "under an emulator";
  else if (Error error = checkRunsHere(target))
    runs = toString(std::move(error));
  return writeAll({{"-", [&](raw_ostream &os) {
                      os << "triple: " << target.triple << "\ncpu: " << target.cpu
                         << "\nfeatures: " << target.features
                         << "\nvector bits: " << target.vectorBits
                         << "\nvector registers: " << target.vectorRegisters
                         << "\nscalable bits: " << target.scalableBits
                         << "\nL1 bytes: " << target.l1Bytes << "\nL2 bytes: " << target.l2Bytes
                         << "\nruns here: " << runs << "\n";
                    }}});
}

} // namespace pleat
