// Writes the error for a model that does not fit its devices.
#pragma once

#include "compiler/planner/ModelPlans.h"

namespace ds4 {

/// Returns an error that gives each device's shortfall in `nearest`, a trial of `planner`.
Error describeShortfall(const Planner &planner, const PlacementTrial &nearest, int64_t positions);

/// Returns that error, followed by the smallest changes of options that fit. Every change that it
/// suggests has been planned.
Error explainRefusal(ModelPlans &plans, const Planner &planner, const PlacementTrial &nearest,
                     int64_t positions);

} // namespace ds4
