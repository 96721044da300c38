// Forwards to ops/primitives/evaluation.h until its users have moved.
#pragma once

#include "ops/primitives/evaluation.h"
