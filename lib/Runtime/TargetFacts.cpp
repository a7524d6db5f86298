#include "Runtime/Commands.h"
#include "Runtime/Emulator.h"
#include "Runtime/Kernel.h"
#include "Runtime/OutputFiles.h"
#include "Runtime/Vulkan/Devices.h"
#include "Runtime/Vulkan/Facts.h"

using namespace llvm;

namespace pleat {

Error targetCommand(const Request &request) {
  const Target &target = request.compiler.codegen.target;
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
                      if (request.device) {
                        os << "device: " << request.device->describe() << "\n";
                        vulkan::printFacts(*target.device, os);
                      }
                    }}});
}

} // namespace pleat
