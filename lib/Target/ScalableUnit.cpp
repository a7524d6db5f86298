#include "Target/ScalableUnit.h"

#include "llvm/TargetParser/Triple.h"

namespace pleat {

ScalableUnit ScalableUnit::of(const Target &target) {
  if (llvm::Triple(target.triple).isRISCV())
    return {.groupRegisters = 8,
            .maxFields = 8,
            .reducesHalves = false,
            .holdsBFloats = false,
            .zip = "vwmaccu",
            .unzip = "vnsrl",
            .slide = "vslide",
            .broadcast = "vmv",
            .table = {"llvm.riscv.vrgather.vv", "vrgather", /*takesLength=*/true}};
  // Code that uses the tiles runs in streaming mode, which lacks some of SVE.
  return {.minLanes = 2,
          .maxFields = 4,
          .hasGather = !target.hasMatrixTiles,
          .hasOrderedSum = !target.hasMatrixTiles,
          .zip = "zip",
          .unzip = "uzp",
          .slide = "uunpk/uzp",
          .broadcast = "dup",
          .table = {"llvm.aarch64.sve.tbl", "tbl"},
          .splice = {"llvm.aarch64.sve.splice", "splice"},
          .loadRecords = "llvm.aarch64.sve.ld{0}.sret",
          .storeRecords = "llvm.aarch64.sve.st{0}"};
}

} // namespace pleat
