// Draws how the tiles of a plan lie across invocations and banks.

#ifndef PLEAT_LIB_PLAN_GPU_TILES_H
#define PLEAT_LIB_PLAN_GPU_TILES_H

#include "Plan/Gpu/AttentionPlan.h"
#include "Plan/Gpu/MapPlan.h"
#include "Plan/Gpu/RowPlan.h"
#include "Plan/Report.h"

namespace pleat::schedule::grid {

std::vector<TileReport> drawTiles(const MapPlan &plan);
std::vector<TileReport> drawTiles(const RowPass &pass);
std::vector<TileReport> drawTiles(const ProductPlan &plan);
std::vector<TileReport> drawTiles(const AttentionPlan &plan);

} // namespace pleat::schedule::grid

#endif // PLEAT_LIB_PLAN_GPU_TILES_H
