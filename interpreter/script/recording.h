// What python/spmdrun/torch/_recorder writes about one process of a script. The format is private, since the command
// carries the recorder. Sites, calls, values and parameters are numbered from 0 in each process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/verify/cause/relation.h"
#include "placement/placement.h"

namespace spmdrun::script {

using cause::LocalTensor;

constexpr int kNone = -1;

struct Frame {
  std::string file;
  int line = 0;
  int end_line = 0;
  int column = kNone;  // in bytes, from 0
  int end_column = kNone;
};
// The frames of the user's own code, innermost first.
using Site = std::vector<Frame>;

struct StoredTensor {
  Shape shape;
  int64_t offset = 0;  // of its elements, which are all stored as f64
  bool is_float = true;
};

struct MemoryLayout {
  enum Kind : uint8_t { kContiguous, kPermuted, kStrided };
  Kind kind = kContiguous;
  Shape shape;
  Shape strides;
};

struct Call {
  std::string name;  // as in torch.distributed, without suffixes such as _into_tensor
  std::string group;
  std::vector<int> members;
  int site = kNone;
  int step = 0;
  bool is_backward = false;
  bool is_hidden = false;  // it makes a group, or the recorder made it
  int root = kNone;        // this and `peer` are ranks of the whole job
  int peer = kNone;
  int tag = 0;
  std::string op;
  std::string dtype;
  int64_t element_bytes = 0;
  Shape sends;  // elements, for each member; a message has one entry
  Shape receives;
  std::vector<MemoryLayout> layouts;  // if the back end takes the tensors' memory as it is
  std::vector<int> operands;          // the values that it sends

  bool is_message() const { return name == "send" || name == "recv"; }
};

// A call, or a wait for one.
struct CallEvent {
  int call = 0;
  bool is_wait = false;
  int site = kNone;
};

// How the run on one device got an input.
struct Join {
  enum Kind : uint8_t {
    kOwn,           // the ranks had nothing that fitted
    kCopied,        // the ranks that use it all have the same
    kFirst,         // they differ, and it is the first one's
    kConcatenated,  // along the dimensions that are longer on one device, or those of a DataLoader's rows
    kGuessed,       // along dimension 0, although nothing shows that to be the batch
    kMarked,
    kCollated,  // it read the ranks' rows from its own data set, since their batches do not fit together
  };
  Kind kind = kOwn;
  std::vector<int> ranks;
  std::vector<int> dims;
  std::string mark;          // the placement; empty for a join function
  bool is_used = false;      // some rank's result depends on it
  bool is_resized = false;   // it has another shape than the script asked for
  bool initializes = false;  // a parameter
  std::optional<int64_t> repeated_row;
};

struct Value {
  enum Role : uint8_t {
    kIntermediate,
    kData,     // an operand that is not made from parameters, as an operation on the model reads it
    kInitial,  // a parameter before its first step. This and those below are compared
    kGradient,
    kWeights,
    kOutput,
  };
  enum Origin : uint8_t { kComputed, kExternal, kDraw, kBatch, kMark, kShards };

  Role role = kIntermediate;
  Origin origin = kComputed;
  std::string name;
  std::string key;  // the same for the same value in every process
  int site = kNone;
  int step = 0;  // how many optimizer steps had ended
  std::vector<int> operands;
  int call = kNone;  // that gave it
  std::optional<StoredTensor> tensor;
  std::optional<Join> join;
  double factor = 1;        // the number from Python that it multiplies by
  bool is_trained = false;  // it depends on a parameter
  bool is_backward = false;
  bool is_plumbing = false;  // DDP, FSDP or DTensor made it, to move or to pack tensors
  bool computes = false;     // as opposed to moving elements
  bool reads_part = false;   // of an operand
  bool writes_parameter = false;

  bool is_compared() const { return role >= kInitial; }
};

struct Update {
  int gradient = kNone;
  int weights = kNone;
  bool communicates = false;  // inside the optimizer's step
  bool learns = true;         // its learning rate is not 0
};

struct Parameter {
  int initial = kNone;
  std::vector<Update> updates;
  // On one device, if a mark joined it: for each rank, the index here of each of its elements, or -1.
  std::vector<std::pair<int, StoredTensor>> positions;
};

struct AxisPlacement {
  int size = 1;
  Placement placement;
  bool averages = false;
};

struct MarkedOutput {
  int value = kNone;
  std::vector<AxisPlacement> axes;
};

// One device took the ranks' value of it.
struct Hyperparameter {
  std::string name;
  std::string own;
  std::string taken;
  int site = kNone;
  int step = 0;
};

// An output mark, or an optimizer's first step, that was still to come when the script was stopped.
struct Unreached {
  std::string what;
  int site = kNone;
};

struct Ending {
  enum Kind : uint8_t {
    kFinished,
    kStopped,  // after the last step that is run. Those below are errors
    kRaised,
    kExited,
    kOutOfMemory,
    kEarlyUse,  // of a tensor of `call`
    kTooManyBytes,
    kTooManyEvents,
    kDied,
  };
  Kind kind = kFinished;
  int site = kNone;
  int call = kNone;
  int step = 0;
  int status = 0;  // of a process that died: its exit status, or minus the signal
  std::string message;
  std::string traceback;

  bool is_error() const { return kind > kStopped; }
};

class ProcessRecording {
 public:
  // Its files are `stem` with the endings .events, .tensors, .output, .exit and .stop.
  explicit ProcessRecording(std::filesystem::path stem) : stem_(std::move(stem)) {}

  // Takes in the events that have been written since the last call.
  void read_more();
  LocalTensor load(const StoredTensor& tensor) const;
  // Nothing, if the value was recorded without its elements.
  LocalTensor load(int value) const;
  std::string last_output() const;
  // For a process that waits for a peer which has been stopped. It then ends as that one did.
  void ask_to_stop() const;

  std::string torch_version;
  std::vector<MeshAxis> mesh;  // of its DeviceMesh, if that has names and all the ranks
  std::vector<Site> sites;
  std::vector<Call> calls;
  std::vector<CallEvent> call_events;
  std::vector<Value> values;
  std::vector<Parameter> parameters;
  std::vector<MarkedOutput> outputs;
  std::vector<Hyperparameter> hyperparameters;
  std::vector<Unreached> unreached;
  // It gave init_process_group another world size than the real one.
  struct FixedWorldSize {
    int size = 0;
    int site = kNone;
  };
  std::optional<FixedWorldSize> fixed_world_size;
  std::optional<Ending> ending;

 private:
  std::filesystem::path file(const char* kind) const;
  void add_event(const std::string& line);

  std::filesystem::path stem_;
  int64_t bytes_read_ = 0;
};

// The last lines of a file, or "" if there is none.
std::string tail_of(const std::filesystem::path& path);

}  // namespace spmdrun::script
