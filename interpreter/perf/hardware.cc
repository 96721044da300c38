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
  enum Range { kRate, kDelay, kCount };

  std::string key;  // "flops.f32" is f32 within flops
  double* value;
  Range range = kRate;
};

std::vector<Field> fields_of(Hardware& h) {
  return {{"memory_bytes", &h.memory_bytes},
          {"memory_bandwidth", &h.memory_bandwidth},
          {"flops.f64", &h.flops.at(0)},
          {"flops.f32", &h.flops.at(1)},
          {"flops.bf16", &h.flops.at(2)},
          {"flops.f16", &h.flops.at(3)},
          {"functions_per_second", &h.functions_per_second},
          {"launch_seconds", &h.launch_seconds, Field::kDelay},
          {"ranks_per_node", &h.ranks_per_node, Field::kCount},
          {"devices", &h.devices, Field::kCount},
          {"inside_node.latency", &h.inside_node.latency, Field::kDelay},
          {"inside_node.bandwidth", &h.inside_node.bandwidth},
          {"between_nodes.latency", &h.between_nodes.latency, Field::kDelay},
          {"between_nodes.bandwidth", &h.between_nodes.bandwidth}};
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
      if (const std::optional<DType> dtype = syntax::dtype_spelt(key); dtype && prefix == "flops.")
        key = name_of(*dtype);
      read_entry(prefix + std::string(key), map.items()[i].span, map.items()[i + 1]);
    }
  }

  void require_all(Span file) const {
    for (const Field& field : fields_) {
      if (field.range == Field::kDelay || *field.value > 0) continue;
      refuse_hardware(file, "the hardware has no " + field.key, "add it, or start from a preset with `like: h100`");
    }
  }

 private:
  void read_entry(const std::string& key, Span span, const YamlNode& value) {
    if (!seen_.insert(key).second) refuse_hardware(span, key + " is given twice", "keep one");
    if (key == "like") return;
    if (key == "description") {
      hardware_.description = value.text();
    } else if (key == "overlap") {
      const std::optional<Scalar> truth = syntax::constant_named(value.text());
      if (!truth || truth->dtype() != DType::kBool)
        refuse_hardware(value.span, "overlap is true or false", "write one");
      hardware_.overlap = truth->as_integer() != 0;
    } else if (key == "flops" || key == "inside_node" || key == "between_nodes") {
      if (value.kind != YamlNode::kMap) {
        refuse_hardware(value.span, key + " must be a map",
                        key == "flops" ? "write {f32: 67e12, bf16: 989e12}" : "write {latency: 5e-6, bandwidth: 50e9}");
      }
      read_map(value, key + ".");
    } else {
      const Field& field = field_named(key, span);
      *field.value = read_field(field, value);
    }
  }

  const Field& field_named(const std::string& key, Span span) const {
    std::vector<std::string> keys = {"like", "description", "overlap"};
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
    refuse_hardware(start, "a hardware file is a map of figures", "`spmdrun calibrate` prints one");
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
  for (const Field& field : fields_of(hardware)) {
    if (std::isinf(*field.value)) continue;
    const size_t dot = field.key.find('.');
    const std::string map = dot == std::string::npos ? "" : field.key.substr(0, dot);
    if (!map.empty() && map != open_map) text += map + ":\n";
    open_map = map;
    text += map.empty() ? field.key : "  " + field.key.substr(dot + 1);
    text += fmt::format(": {:.{}g}\n", *field.value, field.range == Field::kCount ? 10 : 4);
  }
  return text + fmt::format("overlap: {}\n", hardware.overlap);
}

}  // namespace spmdrun
