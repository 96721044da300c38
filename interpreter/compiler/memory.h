#pragma once

#include "interpreter/compiler/plan.h"
