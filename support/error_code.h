// The registry of diagnostic codes. Each has an entry in docs/errors.md, which `spmdrun explain` prints.
#pragma once

#include <array>
#include <cstdint>
#include <string>

// The names are what users see and match, so they never change.
#define SPMDRUN_ERROR_CODES(X)                          \
  X(kPartialNotLinear, "partial-not-linear")            \
  X(kCountedPerRank, "counted-per-rank")                \
  X(kPartialOutput, "partial-output")                   \
  X(kShardingConflict, "sharding-conflict")             \
  X(kNeedsWholeDimension, "needs-whole-dimension")      \
  X(kNotOnThisRank, "not-on-this-rank")                 \
  X(kReshapeSplitsBlocks, "reshape-splits-blocks")      \
  X(kWrongPlacement, "wrong-placement")                 \
  X(kSumsReplicas, "sums-replicas")                     \
  X(kWrongReduceOp, "wrong-reduce-op")                  \
  X(kGatherOrder, "gather-order")                       \
  X(kNoSuchRank, "no-such-rank")                        \
  X(kBadPlacement, "bad-placement")                     \
  X(kRedundantSync, "redundant-sync")                   \
  X(kPerRankOnly, "per-rank-only")                      \
  X(kVaryingOutsidePerRank, "varying-outside-per-rank") \
  X(kRandomOnVarying, "random-on-varying")              \
  X(kPiecesDoNotFit, "pieces-do-not-fit")               \
  X(kDiffersByRank, "differs-by-rank")                  \
  X(kWouldHang, "would-hang")                           \
  X(kMissingWait, "missing-wait")                       \
  X(kNotOnOneDevice, "not-on-one-device")               \
  X(kConstantSize, "constant-size")                     \
  X(kGradientRuleUnstated, "gradient-rule-unstated")    \
  X(kGradientThroughMax, "gradient-through-max")        \
  X(kLossNotScalar, "loss-not-scalar")                  \
  X(kNoGradient, "no-gradient")                         \
  X(kLossyWithoutBound, "lossy-without-bound")          \
  X(kUnknownName, "unknown-name")                       \
  X(kUnknownFunction, "unknown-function")               \
  X(kUnknownAxis, "unknown-axis")                       \
  X(kBadArgument, "bad-argument")                       \
  X(kShapeMismatch, "shape-mismatch")                   \
  X(kFloatTypesDiffer, "float-types-differ")            \
  X(kWrongType, "wrong-type")                           \
  X(kIndexOutOfRange, "index-out-of-range")             \
  X(kBadArithmetic, "bad-arithmetic")                   \
  X(kFailedAssertion, "failed-assertion")               \
  X(kResultCount, "result-count")                       \
  X(kRecursion, "recursion")                            \
  X(kBadInput, "bad-input")                             \
  X(kTooBig, "too-big")                                 \
  X(kNothingToCompare, "nothing-to-compare")            \
  X(kDiffersFromOneDevice, "differs-from-one-device")   \
  X(kUnmetExpectation, "unmet-expectation")             \
  X(kReplicasDiffer, "replicas-differ")                 \
  X(kBeyondRelError, "beyond-rel-error")                \
  X(kFalseClaim, "false-claim")                         \
  X(kUncheckedClaim, "unchecked-claim")                 \
  X(kHiddenFault, "hidden-fault")                       \
  X(kNotFinite, "not-finite")                           \
  X(kOverflow, "overflow")                              \
  X(kMiscomputed, "miscomputed")                        \
  X(kChangedInteger, "changed-integer")                 \
  X(kEmptyComparison, "empty-comparison")               \
  X(kIllConditioned, "ill-conditioned")                 \
  X(kLostPrecision, "lost-precision")                   \
  X(kOverBudget, "over-budget")                         \
  X(kNotAllowed, "not-allowed")                         \
  X(kWeakExercise, "weak-exercise")                     \
  X(kScriptError, "script-error")                       \
  X(kNotContiguous, "not-contiguous")                   \
  X(kUnknownData, "unknown-data")                       \
  X(kGuessedJoin, "guessed-join")                       \
  X(kEqualData, "equal-data")                           \
  X(kRepeatedRows, "repeated-rows")                     \
  X(kRunsDiffer, "runs-differ")                         \
  X(kBadYaml, "bad-yaml")                               \
  X(kNeedsQuotes, "needs-quotes")                       \
  X(kUnknownKey, "unknown-key")                         \
  X(kDuplicateKey, "duplicate-key")                     \
  X(kMissingKey, "missing-key")                         \
  X(kConflictingKeys, "conflicting-keys")               \
  X(kBadValue, "bad-value")                             \
  X(kBadName, "bad-name")                               \
  X(kDuplicateName, "duplicate-name")                   \
  X(kBadNumber, "bad-number")                           \
  X(kRaggedData, "ragged-data")                         \
  X(kBadStep, "bad-step")                               \
  X(kBadExpression, "bad-expression")                   \
  X(kOverLimit, "over-limit")                           \
  X(kUnreadableFile, "unreadable-file")                 \
  X(kMissingTensor, "missing-tensor")                   \
  X(kBadTensorFile, "bad-tensor-file")                  \
  X(kCommandLine, "command-line")                       \
  X(kBadOption, "bad-option")                           \
  X(kBadHardware, "bad-hardware")                       \
  X(kBadSchedule, "bad-schedule")                       \
  X(kDoesNotFit, "does-not-fit")                        \
  X(kRecordCut, "record-cut")                           \
  X(kUpperBound, "upper-bound")                         \
  X(kBranchNotRun, "branch-not-run")                    \
  X(kNoPrograms, "no-programs")                         \
  X(kUnwritableFile, "unwritable-file")                 \
  X(kBackendUnavailable, "backend-unavailable")         \
  X(kDeviceError, "device-error")                       \
  X(kOutOfMemory, "out-of-memory")                      \
  X(kTimeout, "timeout")                                \
  X(kWrongLaunch, "wrong-launch")                       \
  X(kProcessesDiffer, "processes-differ")               \
  X(kLostRank, "lost-rank")                             \
  X(kSystemError, "system-error")                       \
  X(kInternalError, "internal-error")

namespace spmdrun {

enum class ErrorCode : uint8_t {
#define SPMDRUN_ENUMERATOR(enumerator, name) enumerator,
  SPMDRUN_ERROR_CODES(SPMDRUN_ENUMERATOR)
#undef SPMDRUN_ENUMERATOR
};

inline constexpr std::array kErrorCodes = {
#define SPMDRUN_ENUMERATOR(enumerator, name) ErrorCode::enumerator,
    SPMDRUN_ERROR_CODES(SPMDRUN_ENUMERATOR)
#undef SPMDRUN_ENUMERATOR
};

std::string name_of(ErrorCode code);

}  // namespace spmdrun
