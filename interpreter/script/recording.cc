#include "interpreter/script/recording.h"

#include <algorithm>
#include <deque>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace spmdrun::script {
namespace {

using Event = nlohmann::json;

// The recorder leaves out what is false or has no value.
template <class T>
void take(const Event& event, const char* key, T& field) {
  if (const auto found = event.find(key); found != event.end()) found->get_to(field);
}

// `names` are in the order of the enumerators.
template <class Enum>
void take(const Event& event, const char* key, Enum& field, std::initializer_list<std::string_view> names) {
  if (!event.contains(key)) return;
  const auto found = std::ranges::find(names, event.at(key).get<std::string>());
  if (found == names.end()) throw std::logic_error(std::string("the recording has an unknown ") + key);
  field = static_cast<Enum>(found - names.begin());
}

StoredTensor stored_tensor(const Event& event) { return {event.at("shape"), event.at("offset"), event.at("is_float")}; }

Call call_of(const Event& event) {
  Call call{event.at("name"), event.at("group"), event.at("members"), event.at("site")};
  take(event, "step", call.step);
  take(event, "is_backward", call.is_backward);
  take(event, "is_hidden", call.is_hidden);
  take(event, "root", call.root);
  take(event, "peer", call.peer);
  take(event, "tag", call.tag);
  take(event, "op", call.op);
  take(event, "dtype", call.dtype);
  take(event, "element_bytes", call.element_bytes);
  take(event, "sends", call.sends);
  take(event, "receives", call.receives);
  take(event, "operands", call.operands);
  for (const Event& each : event.value("layouts", Event::array())) {
    MemoryLayout& layout = call.layouts.emplace_back(MemoryLayout{{}, each.at("shape"), each.at("strides")});
    take(each, "kind", layout.kind, {"contiguous", "permuted", "strided"});
  }
  return call;
}

Join join_of(const Event& event) {
  Join join;
  take(event, "how", join.kind, {"own", "copied", "first", "concatenated", "guessed", "marked", "collated"});
  take(event, "ranks", join.ranks);
  take(event, "dims", join.dims);
  take(event, "mark", join.mark);
  take(event, "is_used", join.is_used);
  take(event, "is_resized", join.is_resized);
  take(event, "initializes", join.initializes);
  if (event.contains("repeated_row")) join.repeated_row = event.at("repeated_row").get<int64_t>();
  return join;
}

Value value_of(const Event& event) {
  Value value{.name = event.at("name"), .key = event.at("key"), .site = event.at("site"), .step = event.at("step")};
  take(event, "role", value.role, {"", "data", "initial", "gradient", "weights", "output"});
  take(event, "origin", value.origin, {"", "external", "draw", "batch", "mark", "weights"});
  take(event, "operands", value.operands);
  take(event, "call", value.call);
  take(event, "factor", value.factor);
  take(event, "is_trained", value.is_trained);
  take(event, "is_backward", value.is_backward);
  take(event, "is_plumbing", value.is_plumbing);
  take(event, "computes", value.computes);
  take(event, "reads_part", value.reads_part);
  take(event, "writes_parameter", value.writes_parameter);
  if (event.contains("tensor")) value.tensor = stored_tensor(event.at("tensor"));
  if (event.contains("how")) value.join = join_of(event);
  return value;
}

MarkedOutput output_of(const Event& event) {
  MarkedOutput output{event.at("value")};
  for (const Event& each : event.at("placement")) {
    AxisPlacement& axis = output.axes.emplace_back(AxisPlacement{each.at("size")});
    take(each, "kind", axis.placement.kind, {"replicated", "sharded", "partial", "on"});
    take(each, "index", axis.placement.index);
    axis.averages = each.at("op") == "avg";
    if (!axis.averages) take(each, "op", axis.placement.op, {"sum", "max", "min"});
  }
  return output;
}

Ending ending_of(const Event& event) {
  Ending ending;
  take(event, "how", ending.kind,
       {"finished", "stopped", "raised", "exited", "out_of_memory", "early_use", "too_many_bytes", "too_many_events"});
  take(event, "site", ending.site);
  take(event, "call", ending.call);
  take(event, "step", ending.step);
  take(event, "message", ending.message);
  take(event, "traceback", ending.traceback);
  return ending;
}

}  // namespace

std::filesystem::path ProcessRecording::file(const char* kind) const { return stem_.string() + "." + kind; }

void ProcessRecording::add_event(const std::string& line) {
  const Event event = Event::parse(line);
  const std::string kind = event.at("event");
  if (kind == "value") {
    values.push_back(value_of(event));
  } else if (kind == "site") {
    Site& site = sites.emplace_back();
    for (const Event& frame : event.at("frames")) site.push_back({frame[0], frame[1], frame[2], frame[3], frame[4]});
  } else if (kind == "call") {
    call_events.push_back({.call = static_cast<int>(calls.size()), .site = event.at("site")});
    calls.push_back(call_of(event));
  } else if (kind == "wait") {
    call_events.push_back({.call = event.at("call"), .is_wait = true, .site = event.at("site")});
  } else if (kind == "parameter") {
    Parameter& parameter = parameters.emplace_back(Parameter{event.at("initial")});
    for (const Event& each : event.at("positions"))
      parameter.positions.emplace_back(each.at("rank"), stored_tensor(each));
  } else if (kind == "update") {
    parameters.at(event.at("parameter"))
        .updates.push_back({event.value("gradient", kNone), event.at("weights"), event.contains("communicates"),
                            !event.contains("is_idle")});
  } else if (kind == "output") {
    outputs.push_back(output_of(event));
  } else if (kind == "hyperparameter") {
    hyperparameters.push_back(
        {event.at("name"), event.at("own"), event.at("taken"), event.at("site"), event.at("step")});
  } else if (kind == "unreached") {
    unreached.push_back({event.at("what"), event.at("site")});
  } else if (kind == "mesh") {
    mesh.clear();
    for (size_t i = 0; i < event.at("names").size(); ++i) mesh.push_back({event["names"][i], event.at("sizes")[i]});
  } else if (kind == "fixed_world_size") {
    fixed_world_size = {event.at("size"), event.at("site")};
  } else if (kind == "start") {
    torch_version = event.at("torch");
  } else {
    ending = ending_of(event);
  }
}

void ProcessRecording::read_more() {
  // Looked at first, so that all the events of a process that has died are there to be read.
  int status = 0;
  const bool has_died = static_cast<bool>(std::ifstream(file("exit")) >> status);
  std::ifstream events(file("events"));
  events.seekg(bytes_read_);
  // A line without its end is still being written.
  for (std::string line; !ending && std::getline(events, line) && !events.eof(); bytes_read_ += std::ssize(line) + 1)
    add_event(line);
  if (has_died && !ending) ending = {.kind = Ending::kDied, .status = status};
}

LocalTensor ProcessRecording::load(const StoredTensor& tensor) const {
  eval::Cells cells(element_count(tensor.shape));
  std::ifstream tensors(file("tensors"), std::ios::binary);
  tensors.exceptions(std::ios::failbit);
  tensors.seekg(tensor.offset);
  tensors.read(reinterpret_cast<char*>(cells.data()), std::ssize(cells) * std::streamsize{sizeof(eval::Cell)});
  return {tensor.shape, eval::share(std::move(cells))};
}

LocalTensor ProcessRecording::load(int value) const {
  const std::optional<StoredTensor>& tensor = values.at(value).tensor;
  return tensor ? load(*tensor) : LocalTensor();
}

std::string ProcessRecording::last_output() const { return tail_of(file("output")); }

void ProcessRecording::ask_to_stop() const { std::ofstream(file("stop")).close(); }

std::string tail_of(const std::filesystem::path& path) {
  constexpr size_t kMaxLines = 20;
  constexpr std::streamoff kMaxBytes = 8192;
  std::ifstream file(path, std::ios::ate);
  file.seekg(std::max<std::streamoff>(0, file.tellg() - kMaxBytes));
  std::deque<std::string> lines;
  for (std::string line; std::getline(file, line);) {
    lines.push_back(line);
    if (lines.size() > kMaxLines) lines.pop_front();
  }
  std::string text;
  for (const std::string& line : lines) text += line + "\n";
  return text;
}

}  // namespace spmdrun::script
