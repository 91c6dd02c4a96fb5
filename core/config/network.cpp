#include "core/config/network.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <span>

#include "core/base/lists.hpp"
#include "core/base/plural.hpp"
#include "core/base/text.hpp"
#include "core/config/layer.hpp"
#include "core/config/network_state.hpp"
#include "core/config/network_weights.hpp"
#include "core/kernel/link.hpp"
#include "core/kernel/reading/document.hpp"
#include "core/kernel/reading/keys.hpp"
#include "core/runtime/network.hpp"

namespace tilesmith {
namespace {

constexpr std::size_t kNoStep = SIZE_MAX;

std::string elements_text(const Buffer& item) {
  return fmt::format("{} of {}", counted(item.count(), "element"), name_of(item.type));
}

bool uses_tensor(const NetworkStep::Places& places, std::size_t tensor) {
  return std::ranges::any_of(places, [tensor](const auto& entry) { return entry.second == tensor; });
}

/// A plugin tests one layer on weights up to 1. A few such layers in a row would overflow f16, so a network's
/// random weights keep the size of the values that pass through.
std::vector<Buffer> scaled_for_depth(std::vector<Buffer> weights, const Description& family) {
  const double terms = family.sum_length.number(family.variables(family.first_values()));
  for (Buffer& buffer : weights) {
    if (buffer.shape.size() < 2 || !is_floating(buffer.type) || buffer.low != -1 || buffer.high != 1)
      continue;
    buffer.high = std::sqrt(3 / std::max(terms, 3.0));
    buffer.low = -buffer.high;
  }
  return weights;
}

/// Whether each element of a plugin's output needs only the same element of this input. Otherwise a call in
/// place is a race, which verification may not see.
bool is_read_elementwise(const PluginProblem& layer, const std::string& input) {
  Json keys = Json::parse(layer.keys);
  const bool has_table = keys["operands"].is_object();
  const auto is_plain = [&](const Json& table) {
    return table.is_object() && table.value("name", "") == input && !table.contains("shape") &&
           !table.contains("strides");
  };
  return input == "residual" || (has_table && keys["operands"][input] == "output") ||
         (layer.plugin == "pointwise" && std::ranges::any_of(keys.at("inputs"), is_plain));
}

class NetworkReader {
 public:
  NetworkReader(const Field& table, std::int64_t batch, std::int64_t length,
                const std::filesystem::path& folder, std::vector<Problem>& known)
      : table_(table), known_(known), weights_(table.find("weights"), folder) {
    made_.batch = batch;
    made_.name = table.at("name").as_string();
    made_.length = length;
    // As best.toml names it.
    for (const std::string& suffix : {fmt::format("/length={}", length), fmt::format("/batch={}", batch)}) {
      if (made_.name.ends_with(suffix)) made_.name.resize(made_.name.size() - suffix.size());
    }
    for (Problem& problem : known) {
      if (!problem.is_composite())
        layers_[layer_name(problem.name, problem.families.front())].push_back(&problem);
    }
  }

  Problem read(const DeviceInfo& device) && {
    read_length_and_cache();
    add_ports("inputs", Role::in);
    if (table_.find(updated_key())) add_ports(updated_key(), Role::inout);
    add_ports("outputs", Role::out);
    if (has_state(made_) && made_.batch != 1)
      table_.at("batch").fail("a network with `state` has no batch; remove it, and size the layers instead");
    for (const Field& step : table_.at("steps").items()) add_step(step);
    finish_ports();
    weights_.end_unfused_steps();
    for (const Field& step : table_.items_of("fused")) add_fused_step(step);
    std::move(weights_).give_to(made_);
    require_own_name();

    const Document family{table_.where(),
                          {{"name", kNetworkFamily},
                           {"problem", {{"batch", made_.batch}}},
                           {"dynamic", "batch"},
                           {"space_only", "it is a network"}},
                          {}};
    Problem problem{.network = made_, .families = {read_description(Field(family), device, {})}};
    Description& whole = problem.families.front();
    whole.evidence = Evidence::reference;
    for (std::size_t step = 0; step < made_.steps.size(); ++step) {
      const Problem& part = *parts_[step];
      if (!contains(problem.parts, part.name, &Problem::name)) problem.parts.push_back(part);
      if (made_.steps[step].is_fused()) continue;
      const Description& layer = part.families.front();
      whole.flops += layer.flops;
      whole.bytes += layer.bytes;
      whole.evidence = std::max(whole.evidence, layer.evidence);
    }
    problem.searched = chosen_families(table_, problem.families);
    Json sizes{{"batch", made_.batch}, {"steps", made_.unfused_steps()}};
    if (made_.has_length()) sizes["length"] = made_.length;
    problem.sizes = json_text(sizes);
    return problem;
  }

 private:
  void read_length_and_cache() {
    made_.has_cache = table_.find("cache").has_value();
    for (const char* key : {"cache", "length"}) {
      if (table_.find(key) && table_.find("state"))
        table_.at(key).fail(
            "a network with `state` has no items, and so cannot have this; remove one of the two");
    }
    const auto length = table_.find("length"), most = table_.find("max_length");
    if (length.has_value() != most.has_value())
      (length ? *length : *most).fail("`length` and `max_length` go together; give both");
    if (most) made_.max_length = most->as_integer(std::max<std::int64_t>(made_.length, 2), INT32_MAX);
  }

  const char* updated_key() const { return made_.has_cache ? "cache" : "state"; }

  // ---- Tensors

  std::size_t find_tensor(const std::string& name) const {
    return index_in(made_.tensors, name, &Buffer::name);
  }

  std::size_t add_tensor(const Field& field, Role role) {
    if (field.as_string().empty()) field.fail("expected a name that is not empty");
    made_.tensors.push_back({.name = field.as_string(), .role = role});
    writers_.push_back(kNoStep);
    return made_.tensors.size() - 1;
  }

  void add_ports(const std::string& key, Role role) {
    if (table_.at(key).items().empty() && (role == Role::inout || !table_.find("state")))
      table_.at(key).fail("the list is empty; name a tensor");
    for (const Field& port : table_.at(key).items()) {
      if (find_tensor(port.as_string()) < made_.tensors.size())
        port.fail(fmt::format("'{}' is already an input or an output; a step must copy it to another name",
                              port.as_string()));
      add_tensor(port, role);
    }
  }

  /// The first step that uses a tensor gives it its type and size, and the others must agree.
  void use_tensor(const Field& field, std::size_t place, const std::string& layer, const Buffer& item,
                  bool is_per_token) {
    Buffer& tensor = made_.tensors[place];
    const auto [first, is_first] = first_users_.try_emplace(place, layer);
    if (is_first) {
      tensor = {tensor.name, item.type, tensor.role, {item.count()}, item.fill, item.low, item.high};
      if (!is_per_token) return;
      tensor.shape = {made_.length, item.count() / made_.length};
      made_.per_token.insert(place);
    } else if (made_.per_token.contains(place) != is_per_token) {
      field.fail(fmt::format(
          "'{}' grows with the length in '{}', but not in '{}'; check the steps' `per_token`", tensor.name,
          is_per_token ? layer : first->second, is_per_token ? first->second : layer));
    } else if (tensor.type != item.type || tensor.count() != item.count()) {
      field.fail(fmt::format("'{}' takes {} for each item as its '{}', but '{}' has {} in '{}'", layer,
                             elements_text(item), item.name, tensor.name, elements_text(tensor),
                             first->second));
    }
  }

  void finish_ports() {
    std::size_t place = 0;
    for (const char* key : {"inputs", updated_key(), "outputs"}) {
      for (const Field& port : table_.items_of(key)) {
        const bool is_written = is_output(made_.tensors[place].role);
        if (is_written ? writers_[place] == kNoStep : !first_users_.contains(place))
          port.fail(fmt::format("no step {} '{}'; add one, or remove it here",
                                is_written ? "writes" : "reads", port.as_string()));
        ++place;
      }
    }
    if (const auto shapes = table_.find("shapes"))
      shapes->allow_only(transformed(made_.ports(), &Buffer::name));
    for (const Field& field : table_.members_of("shapes")) {
      Buffer& port = made_.tensors[find_tensor(field.key())];
      std::vector<Field> sides = field.items();
      const bool is_per_token = made_.per_token.contains(find_tensor(field.key()));
      if (is_per_token && (sides.empty() || sides.front().json() != "length"))
        field.fail(R"(this tensor grows with the length, so its shape must begin with "length")");
      if (is_per_token) sides.erase(sides.begin());
      auto shape = transformed(sides, [](const Field& side) { return side.as_integer(1); });
      if (is_per_token) shape.insert(shape.begin(), made_.length);
      double count = 1;
      for (const std::int64_t side : shape) count *= static_cast<double>(side);
      if (count != static_cast<double>(port.count()))
        field.fail(
            fmt::format("this shape has {} elements, but the steps give one item {}; leave the batch out",
                        count, port.count()));
      port.shape = shape;
    }
  }

  // ---- Steps

  /// Without a batch, a layer that has one size runs at that size.
  std::int64_t default_size(const std::string& layer) const {
    const auto sizes = layers_.find(layer);
    if (!has_state(made_) || sizes == layers_.end() || sizes->second.size() > 1) return 1;
    const Description& family = sizes->second.front()->families.front();
    return family.dynamic ? family.size : 1;
  }

  std::int64_t item_size(const NetworkStep& step) const {
    const std::int64_t size = step.size * (step.is_per_token ? made_.length : 1);
    if (size > INT32_MAX) table_.at("length").fail("a step's size for one item must be below 2**31");
    return size;
  }

  Problem& problem_of(const Field& field, const NetworkStep& step) const {
    const auto sizes = layers_.find(step.layer);
    if (sizes == layers_.end()) {
      const auto names = transformed(layers_, [](const auto& layer) { return layer.first; });
      field.fail(fmt::format("there is no layer '{}'; {}", step.layer, suggestion(step.layer, names)));
    }
    const Description& first = sizes->second.front()->families.front();
    const std::optional<std::string>& dynamic = first.dynamic;
    if (first.length && (!made_.has_length() || first.length->most < made_.max_length))
      field.fail(fmt::format(
          "'{}' has a second dynamic size; give the network a `length`, and a `max_length` of at most {}",
          step.layer, first.length->most));
    if (first.length && step.is_per_token)
      field.fail(fmt::format("'{}' takes the length itself; remove `per_token` from this step", step.layer));
    if (!dynamic && step.size != 1 && has_state(made_))
      field.fail(fmt::format("'{}' has no dynamic size; remove `size` from this step", step.layer));
    if (!dynamic) return *sizes->second.front();  // With a batch, `item_buffers` says what is wrong with it.
    const std::int64_t size = item_size(step) * made_.batch;
    const auto found = std::ranges::find_if(sizes->second, [&](const Problem* problem) {
      const Description& family = problem->families.front();
      return family.size == size && (!family.length || family.length->tuned == made_.length);
    });
    if (found == sizes->second.end())
      field.fail(
          fmt::format("at batch {}, this step runs '{}' at {} = {}{}; add that size to the layer",
                      made_.batch, step.layer, *dynamic, size,
                      first.length ? fmt::format(" and {} = {}", first.length->name, made_.length) : ""));
    return **found;
  }

  ItemBuffers buffers_of(const Field& field, const Description& family, std::int64_t size) const try {
    ItemBuffers buffers =
        has_state(made_) ? call_buffers(family) : item_buffers(family, size, made_.has_cache);
    if (const Buffer* fixed = find_in(buffers.resident, false, &Buffer::weights))
      throw InputError(fmt::format("its input '{}' does not grow with `{}`; give it `weights = true`",
                                   fixed->name, *family.dynamic));
    if (buffers.inputs.size() + buffers.outputs.size() > tilesmith_export::kMostStepTensors)
      throw InputError(fmt::format("it has more than {} buffers", tilesmith_export::kMostStepTensors));
    return buffers;
  } catch (const InputError& error) {
    field.fail(fmt::format("'{}' cannot be a step: {}", field.as_string(), error.what()));
  }

  /// The field that names the tensor of each of `buffers`.
  static std::vector<Field> tensor_fields(const Field& step, const std::string& key,
                                          const std::vector<Buffer>& buffers) {
    const auto names = transformed(buffers, &Buffer::name);
    if (const auto only = step.find("output"); only && key == "outputs") {
      if (step.find(key)) only->fail("`outputs` is also set; remove one of the two");
      if (names.size() != 1)
        only->fail(fmt::format("this layer writes {}; name each in `outputs`", fmt::join(names, " and ")));
      return {*only};
    }
    if (key == "outputs" && !step.find(key))
      step.fail("the key 'output' is missing; name the tensor that it writes");
    if (const auto table = step.find(key)) table->allow_only(names);
    return transformed(names, [&](const std::string& name) { return step.at(key).at(name); });
  }

  /// `reads` and `writes` give the place of the tensor that a field names.
  template <class Reads, class Writes>
  void read_step(const Field& table, NetworkStep step, const Reads& reads, const Writes& writes) {
    step.layer = table.at("layer").as_string();
    const auto size = table.find("size");
    step.size = size ? size->as_integer(1, INT32_MAX) : default_size(step.layer);
    step.is_per_token = table.bool_or("per_token", false);
    if (step.is_per_token && !made_.has_length()) table.at("per_token").fail("the network has no `length`");
    Problem& problem = problem_of(table.at("layer"), step);
    step.problem = problem.name;
    const ItemBuffers buffers = buffers_of(table.at("layer"), problem.families.front(), item_size(step));
    const auto bind = [&](const char* key, const std::vector<Buffer>& items, const auto& place_of) {
      NetworkStep::Places places;
      const std::vector<Field> fields = tensor_fields(table, key, items);
      for (std::size_t i = 0; i < items.size(); ++i) {
        const std::size_t place = place_of(fields[i]);
        if (is_output(items[i].role) && uses_tensor(places, place))
          fields[i].fail("two outputs of this step have this name; rename one");
        if (items[i].role == Role::inout && made_.tensors[place].role != Role::inout)
          fields[i].fail(fmt::format("'{}' changes its '{}' in place; list '{}' in the network's `{}`",
                                     step.layer, items[i].name, fields[i].as_string(), updated_key()));
        if (made_.has_cache && items[i].role == Role::out && made_.tensors[place].role == Role::inout)
          fields[i].fail("only an `inout` buffer can update a cache");
        use_tensor(fields[i], places[items[i].name] = place, step.layer, items[i],
                   step.is_per_token || contains(buffers.per_token, items[i].name));
      }
      return places;
    };
    step.inputs = bind("inputs", buffers.inputs, reads);
    step.outputs = bind("outputs", buffers.outputs, writes);
    for (const auto& [input, tensor] : step.inputs) {
      if (problem.layer && uses_tensor(step.outputs, tensor) && !is_read_elementwise(*problem.layer, input))
        table.at("inputs").at(input).fail(
            fmt::format("'{}' would overwrite its '{}' while it still reads it; write another tensor, and "
                        "copy that in a later step",
                        step.layer, input));
    }
    for (const Buffer& buffer : buffers.outputs) {
      if (buffer.role == Role::inout) step.inputs[buffer.name] = step.outputs[buffer.name];
    }
    step.name = table.find("output") ? table.at("output").as_string()
                                     : table.at("outputs").members().front().as_string();
    step.weights = weights_.bind(
        table, step,
        problem.layer ? scaled_for_depth(buffers.resident, problem.families.front()) : buffers.resident);
    problem.is_in_network = true;
    parts_.push_back(&problem);
    made_.steps.push_back(std::move(step));
  }

  void add_step(const Field& table) {
    table.allow_only(keys_of("step"));
    const auto is_ready = [this](std::size_t place) {
      return place < writers_.size() && (writers_[place] != kNoStep || is_input(made_.tensors[place].role));
    };
    const auto reads = [&](const Field& field) {
      const std::size_t place = find_tensor(field.as_string());
      if (is_ready(place)) return place;
      std::vector<std::string> ready;
      for (std::size_t other = 0; other < writers_.size(); ++other) {
        if (is_ready(other)) ready.push_back(made_.tensors[other].name);
      }
      field.fail(fmt::format("'{}' is no input, and no earlier step writes it; {}", field.as_string(),
                             shorten(suggestion(field.as_string(), ready), 400)));
    };
    const auto writes = [&](const Field& field) {
      std::size_t place = find_tensor(field.as_string());
      if (is_ready(place) && (writers_[place] != kNoStep || made_.tensors[place].role == Role::in))
        field.fail(fmt::format("'{}' is already an input or a step's output; each tensor is written once",
                               field.as_string()));
      if (place == made_.tensors.size()) place = add_tensor(field, Role::workspace);
      writers_[place] = made_.steps.size();
      return place;
    };
    read_step(table, {}, reads, writes);
  }

  // ---- Fused steps

  std::vector<std::size_t> replaced_steps(const Field& list) const {
    const std::span unfused(made_.steps.data(), made_.unfused_steps());
    std::set<std::size_t> places;
    for (const Field& field : list.items()) {
      const std::size_t place = index_in(unfused, field.as_string(), &NetworkStep::name);
      if (place == unfused.size())
        field.fail(fmt::format(
            "no step has '{}' as its first output; {}", field.as_string(),
            shorten(suggestion(field.as_string(), transformed(unfused, &NetworkStep::name)), 400)));
      places.insert(place);
    }
    if (places.empty()) list.fail("the list is empty; name the first output of each step that is replaced");
    // Else a step between them could see the state from the wrong side of its update.
    const auto has_cache = [&](std::size_t step) {
      return std::ranges::any_of(made_.steps[step].inputs, [&](const auto& input) {
        return made_.tensors[input.second].role == Role::inout;
      });
    };
    if ((has_state(made_) || std::ranges::any_of(places, has_cache)) &&
        *places.rbegin() - *places.begin() >= places.size())
      list.fail(fmt::format("in a network with `{}`, these steps must follow one another; reorder the steps",
                            updated_key()));
    return {places.begin(), places.end()};
  }

  // These rules also let any fused steps run together, if they replace different steps.
  void add_fused_step(const Field& table) {
    table.allow_only(keys_of("fused_step"));
    const std::vector<std::size_t> replaced = replaced_steps(table.at("replaces"));
    const auto is_inside = [&](std::size_t tensor) {
      return tensor < writers_.size() && contains(replaced, writers_[tensor]);
    };
    const auto reads = [&](const Field& field) {
      const std::size_t place = find_tensor(field.as_string());
      const auto is_reader = [&](std::size_t step) { return uses_tensor(made_.steps[step].inputs, place); };
      if (std::ranges::none_of(replaced, is_reader) ||
          (is_inside(place) && made_.tensors[place].role != Role::inout))
        field.fail(fmt::format("'{}' is not among the inputs of the steps in `replaces`", field.as_string()));
      return place;
    };
    const auto writes = [&](const Field& field) {
      const std::size_t place = find_tensor(field.as_string());
      if (!is_inside(place)) field.fail(fmt::format("no step in `replaces` writes '{}'", field.as_string()));
      return place;
    };
    read_step(table, {.replaces = replaced}, reads, writes);
    for (std::size_t tensor = 0; tensor < writers_.size(); ++tensor) {
      if (is_inside(tensor)) require_served(table.at("replaces"), made_.steps.back(), tensor);
    }
  }

  /// Whoever reads this output of a replaced step must get it from the fused step, and in time.
  void require_served(const Field& field, const NetworkStep& fused, std::size_t tensor) const {
    const std::string& name = made_.tensors[tensor].name;
    const bool is_written = uses_tensor(fused.outputs, tensor);
    const Role role = made_.tensors[tensor].role;
    if (!is_written && is_output(role))
      field.fail(fmt::format("'{}' is {} of the network, but this fused step does not write it", name,
                             role == Role::out ? "an output" : "state"));
    if (role == Role::inout) return;  // Its other readers come before or after all the replaced steps.
    for (std::size_t step = 0; !made_.steps[step].is_fused(); ++step) {
      if (contains(fused.replaces, step) || !uses_tensor(made_.steps[step].inputs, tensor)) continue;
      if (is_written && step > fused.replaces.back()) continue;
      field.fail(fmt::format("the step of '{}' reads '{}', but this fused step {}", made_.steps[step].name,
                             name,
                             is_written ? "writes it only later; move that step down" : "does not write it"));
    }
  }

  /// An export has one set of functions for each name.
  void require_own_name() const {
    const auto outline = [](NetworkProblem network) {
      network.batch = network.length = 0;
      for (const std::size_t tensor : network.per_token) network.tensors[tensor].shape.front() = 0;
      for (NetworkStep& step : network.steps) step.problem.clear();
      return Json(network);
    };
    const auto is_rival = [&](const Problem& other) {
      return other.network && other.network->name == made_.name &&
             ((other.network->batch == made_.batch && other.network->length == made_.length) ||
              outline(*other.network) != outline(made_));
    };
    if (layers_.contains(made_.name) || std::ranges::any_of(known_, is_rival))
      table_.at("name").fail(fmt::format("there is already a {} named '{}'; rename one",
                                         layers_.contains(made_.name) ? "layer" : "network", made_.name));
  }

  const Field& table_;
  const std::vector<Problem>& known_;
  NetworkWeights weights_;
  NetworkProblem made_;
  std::map<std::string, std::vector<Problem*>> layers_;
  std::vector<const Problem*> parts_;               ///< For each step.
  std::vector<std::size_t> writers_;                ///< The unfused step that writes each tensor.
  std::map<std::size_t, std::string> first_users_;  ///< By tensor, a layer.
};

}  // namespace

Problem read_network(const Field& table, std::int64_t batch, std::int64_t length,
                     const std::filesystem::path& folder, std::vector<Problem>& known,
                     const DeviceInfo& device) {
  table.allow_only(keys_of("network"));
  if (const auto params = table.find("params"); params && !params->members().empty())
    params->fail("a network has no parameters; give them to its layers");
  return NetworkReader(table, batch, length, folder, known).read(device);
}

}  // namespace tilesmith
