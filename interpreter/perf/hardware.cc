#include "interpreter/perf/hardware.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cmath>
#include <optional>
#include <set>

#include "interpreter/frontend/syntax/number.h"
#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/frontend/syntax/yaml.h"
#include "support/diagnostic.h"

namespace spmdrun {
namespace {

using syntax::YamlNode;

struct Field {
  enum Range { kRate, kDelay, kCount, kShare };

  std::string key;  // "flops.f32" is f32 within flops
  double* value;
  Range range = kRate;
  bool is_required = false;
};

std::vector<Field> fields_of(Hardware& h) {
  constexpr bool kRequired = true;
  std::vector<Field> fields = {{"memory_bytes", &h.memory_bytes, Field::kRate, kRequired},
                               {"memory_bandwidth", &h.memory_bandwidth, Field::kRate, kRequired}};
  for (const auto& [map, rates] : {std::pair("flops", &h.flops), std::pair("peak_flops", &h.peak_flops)}) {
    for (size_t i = 0; i < rates->size(); ++i) {
      fields.push_back({fmt::format("{}.{}", map, name_of(Hardware::kRatedTypes.at(i))), &rates->at(i), Field::kRate,
                        rates == &h.flops});
    }
  }
  fields.insert(fields.end(), {{"functions_per_second", &h.functions_per_second},
                               {"launch_seconds", &h.launch_seconds, Field::kDelay},
                               {"collective_latency", &h.collective_latency, Field::kDelay},
                               {"multiprocessors", &h.multiprocessors, Field::kCount},
                               {"collective_multiprocessors", &h.collective_multiprocessors, Field::kCount},
                               {"tile.rows", &h.tile_rows, Field::kCount},
                               {"tile.columns", &h.tile_columns, Field::kCount},
                               {"attention_efficiency.forward", &h.attention_forward, Field::kShare},
                               {"attention_efficiency.backward", &h.attention_backward, Field::kShare},
                               {"ranks_per_node", &h.ranks_per_node, Field::kCount, kRequired},
                               {"devices", &h.devices, Field::kCount}});
  for (const auto& [map, link] : {std::pair("inside_node", &h.inside_node), {"between_nodes", &h.between_nodes}}) {
    const std::string prefix = std::string(map) + ".";
    fields.insert(fields.end(), {{prefix + "latency", &link->latency, Field::kDelay},
                                 {prefix + "ll128_latency", &link->ll128_latency, Field::kDelay},
                                 {prefix + "simple_latency", &link->simple_latency, Field::kDelay},
                                 {prefix + "bandwidth", &link->bandwidth, Field::kRate, kRequired}});
  }
  return fields;
}

constexpr std::array<std::pair<std::string_view, bool Hardware::*>, 3> kSwitches = {
    {{"overlap", &Hardware::overlap},
     {"reorder_collectives", &Hardware::reorder_collectives},
     {"fused_attention", &Hardware::fused_attention}}};

// The keys that hold maps, each with an example.
constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kMaps = {
    {{"flops", "{f32: 50e12, bf16: 700e12}"},
     {"peak_flops", "{f32: 67e12, bf16: 989e12}"},
     {"tile", "{rows: 128, columns: 256}"},
     {"attention_efficiency", "{forward: 0.5, backward: 0.45}"},
     {"inside_node", "{latency: 1e-6, bandwidth: 360e9}"},
     {"between_nodes", "{latency: 5e-6, bandwidth: 50e9}"}}};

// Null if the table lacks the key.
template <class Table>
const auto* entry_named(const Table& table, std::string_view key) {
  const auto entry = std::ranges::find(table, key, &Table::value_type::first);
  return entry == table.end() ? nullptr : &entry->second;
}

[[noreturn]] void refuse_hardware(Span span, std::string message, std::string help) {
  refuse(ErrorCode::kBadHardware, span, std::move(message), std::move(help));
}

std::string preset_names() {
  std::vector<std::string> names;
  for (const auto& [file, text] : hardware_presets()) names.emplace_back(file.substr(0, file.find('.')));
  return join_words(names, "or");
}

std::optional<Hardware> preset_named(const std::string& name, Sources& sources) {
  for (const auto& [file, text] : hardware_presets()) {
    if (file == name + ".yaml") return parse_hardware(sources, sources.add(name, std::string(text)));
  }
  return std::nullopt;
}

double read_field(const Field& field, const YamlNode& node) {
  const std::optional<Scalar> read = syntax::read_number(node.text(), node.span);
  const double value = read && read->dtype() != DType::kBool ? read->as_real() : NAN;
  if (field.range == Field::kDelay) {
    if (value >= 0 && value <= 1e6) return value;
    refuse_hardware(node.span, field.key + " must be a number of seconds, 0 or more", "write 5e-6 for 5 microseconds");
  }
  if (field.range == Field::kCount) {
    if (value >= 1 && value == std::floor(value)) return value;
    refuse_hardware(node.span, field.key + " must be a whole number, 1 or more", "write 8, for example");
  }
  if (field.range == Field::kShare) {
    if (value >= 1e-6 && value <= 1) return value;
    refuse_hardware(node.span, field.key + " must be a fraction, above 0 and at most 1", "write 0.5 for 50%");
  }
  if (value >= 1) return value;
  refuse_hardware(node.span, field.key + " must be a plain number, 1 or more",
                  "write it without a unit: 50e9 for 50 GB/s");
}

class HardwareReader {
 public:
  explicit HardwareReader(Hardware& hardware) : hardware_(hardware), fields_(fields_of(hardware)) {}

  void read_map(const YamlNode& map, const std::string& prefix) {
    for (size_t i = 0; i < map.items().size(); i += 2) {
      std::string_view key = map.items()[i].text();
      if (prefix.empty() && syntax::is_extension_key(key)) continue;
      if (const std::optional<DType> dtype = syntax::dtype_spelt(key); dtype && prefix.ends_with("flops."))
        key = name_of(*dtype);
      read_entry(prefix + std::string(key), map.items()[i].span, map.items()[i + 1]);
    }
  }

  void require_all(Span file) const {
    for (const Field& field : fields_) {
      if (!field.is_required || *field.value > 0) continue;
      refuse_hardware(file, "the hardware has no " + field.key, "add it, or start from a preset with `like: h100`");
    }
  }

 private:
  void read_entry(const std::string& key, Span span, const YamlNode& value) {
    if (!seen_.insert(key).second) refuse_hardware(span, key + " is given twice", "remove one of the two");
    if (key == "like") return;
    if (key == "description") {
      hardware_.description = value.text();
    } else if (const auto* member = entry_named(kSwitches, key)) {
      const std::optional<Scalar> truth = syntax::constant_named(value.text());
      if (!truth || truth->dtype() != DType::kBool)
        refuse_hardware(value.span, key + " must be true or false", "write `true` or `false`");
      hardware_.** member = truth->as_integer() != 0;
    } else if (const auto* example = entry_named(kMaps, key)) {
      if (value.kind != YamlNode::kMap)
        refuse_hardware(value.span, key + " must be a map", fmt::format("write {}", *example));
      read_map(value, key + ".");
    } else {
      const Field& field = field_named(key, span);
      *field.value = read_field(field, value);
    }
  }

  const Field& field_named(const std::string& key, Span span) const {
    std::vector<std::string> keys = {"like", "description"};
    for (const auto& entry : kSwitches) keys.emplace_back(entry.first);
    for (const Field& field : fields_) {
      if (field.key == key) return field;
      keys.push_back(field.key);
    }
    const std::string near = nearest_name(key, keys);
    refuse_hardware(span, fmt::format("hardware has no key `{}`", key),
                    near.empty() ? "the keys are " + join_words(keys, "and") : fmt::format("did you mean `{}`?", near));
  }

  Hardware& hardware_;
  std::vector<Field> fields_;
  std::set<std::string> seen_;
};

Hardware starting_point(const YamlNode& root, Sources& sources) {
  for (size_t i = 0; i < root.items().size(); i += 2) {
    if (root.items()[i].text() != "like") continue;
    const YamlNode& name = root.items()[i + 1];
    std::optional<Hardware> preset = preset_named(std::string(name.text()), sources);
    if (!preset)
      refuse_hardware(name.span, fmt::format("there is no preset `{}`", name.text()), "use " + preset_names());
    preset->description = "like " + preset->name;
    return *preset;
  }
  return {};
}

}  // namespace

Hardware parse_hardware(Sources& sources, int source) {
  const syntax::YamlDocument document = syntax::read_yaml(sources, source);
  const Span start = {source, 0, 0};
  if (document.root.kind != YamlNode::kMap) {
    refuse_hardware(start, "a hardware file must be a map from keys to figures",
                    "`spmdrun calibrate` prints a valid hardware file");
  }
  Hardware hardware = starting_point(document.root, sources);
  hardware.name = sources.name(source);
  HardwareReader reader(hardware);
  reader.read_map(document.root, "");
  reader.require_all(start);
  return hardware;
}

Hardware load_hardware(const std::string& name, Sources& sources) {
  if (std::optional<Hardware> preset = preset_named(name, sources)) return *preset;
  if (name != "-" && access(name.c_str(), F_OK) != 0) {
    refuse_hardware({}, fmt::format("`{}` is neither a hardware preset nor a file", name),
                    fmt::format("use {}, or a file from `spmdrun calibrate`", preset_names()));
  }
  return parse_hardware(sources, syntax::read_source(name, sources));
}

std::string hardware_yaml(Hardware hardware) {
  std::string text = "description: |-\n  " + hardware.description + "\n";
  std::string open_map;
  Hardware defaults;
  const std::vector<Field> default_fields = fields_of(defaults);
  auto unset = default_fields.begin();
  for (const Field& field : fields_of(hardware)) {
    if (*field.value == *(unset++)->value) continue;
    const size_t dot = field.key.find('.');
    const std::string map = dot == std::string::npos ? "" : field.key.substr(0, dot);
    if (!map.empty() && map != open_map) text += map + ":\n";
    open_map = map;
    text += map.empty() ? field.key : "  " + field.key.substr(dot + 1);
    text += fmt::format(": {:.{}g}\n", *field.value, field.range == Field::kCount ? 10 : 4);
  }
  for (const auto& [key, member] : kSwitches) {
    if (member == &Hardware::overlap || hardware.*member != defaults.*member)
      text += fmt::format("{}: {}\n", key, hardware.*member);
  }
  return text;
}

}  // namespace spmdrun
