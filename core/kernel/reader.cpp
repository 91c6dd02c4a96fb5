#include "core/kernel/reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "core/kernel/reading/keys.hpp"

namespace tilesmith {
namespace {

class DescriptionReader {
 public:
  DescriptionReader(const Field& table, const DeviceInfo& device) : table_(table) {
    table.allow_only(keys_of("kernel"));
    scope_.define_constant("device_arch", device.arch);
    scope_.define_constant("device_sms", device.sms);
    scope_.define_constant("device_shared_memory", device.shared_per_block);
  }

  Description read(const SourceFinder& find_sources, const std::map<std::string, Field>& sizes) && {
    made_.name = table_.at("name").as_string();
    made_.definition = json_text(table_.json());
    read_problem(sizes);
    for (const Field& field : table_.members_of("let"))
      scope_.define_alias(new_name(field), field.as_expression());
    read_params();
    // An unused name is checked too, as it may be the misspelt one.
    for (const Field& field : table_.members_of("let"))
      field.blame([&] { field.as_expression().bind(scope_); });
    read_rules();
    read_candidates();
    if (read_space_only()) return std::move(made_);
    made_.kernel = read_recipe({table_}, scope_, made_.params, find_sources);
    require_known_parts();
    refuse_capped_parts();
    read_reference(find_sources);
    read_tolerance();
    read_work();
    return std::move(made_);
  }

 private:
  std::string new_name(const Field& field) const {
    if (!is_identifier(field.key())) field.fail("not a usable name; use letters, digits and _");
    if (scope_.defines(field.key())) field.fail("this name is already taken; choose another");
    return field.key();
  }

  void read_problem(const std::map<std::string, Field>& sizes) {
    std::vector<std::string> names;
    const auto chosen = [&](const Field& field) {
      return sizes.contains(field.key()) ? sizes.at(field.key()) : field;
    };
    for (const Field& field : table_.members_of("problem")) {
      names.push_back(new_name(field));
      scope_.define_constant(field.key(), chosen(field).as_value());
    }
    const std::vector<Field> dynamic = table_.items_of("dynamic");
    if (dynamic.size() > 2) dynamic[2].fail("at most two sizes can be dynamic; compile the others in");
    if (!dynamic.empty()) {
      made_.dynamic = dynamic[0].as_choice(names);
      made_.size = chosen(table_.at("problem").at(*made_.dynamic)).as_integer(1);
      scope_.define_constant(*made_.dynamic, made_.size);
    }
    if (dynamic.size() == 2) {
      read_length(dynamic[1], chosen(table_.at("problem").at(dynamic[1].as_choice(names))));
    } else if (const auto most = table_.find("max_length")) {
      most->fail(R"(this limits a second dynamic size; name one, as in dynamic = ["batch", "length"])");
    }
  }

  void read_length(const Field& name, const Field& tuned) {
    if (tuned.key() == made_.dynamic) name.fail("this size is named twice");
    if (!table_.find("max_length"))
      name.fail(fmt::format("a second dynamic size needs a limit; give the largest `{}` in `max_length`",
                            tuned.key()));
    const std::int64_t most = table_.at("max_length").as_integer(2, INT32_MAX);
    made_.length = {tuned.key(), tuned.as_integer(1, most), most};
    scope_.define_constant(tuned.key(), made_.length->tuned);
    Json single = table_.json();  // The table may list several lengths.
    single["problem"][tuned.key()] = made_.length->tuned;
    made_.definition = json_text(single);
  }

  void read_params() {
    const Scope constants = scope_;
    for (const Field& field : table_.members_of("params")) {
      made_.params.push_back({new_name(field), read_parameter_values(field, constants)});
      scope_.define_variable(field.key());
    }
    scope_.define_variable(made_.dynamic.value_or(kUnnamed));
    scope_.define_variable(made_.length ? made_.length->name : kUnnamed);
  }

  static std::vector<Rule> rules_of(const std::vector<Field>& fields, const Scope& scope) {
    return transformed(fields, [&](const Field& field) {
      if (!field.is_table()) return Rule{Formula(field, scope), ""};
      field.allow_only(keys_of("rule"));
      return Rule{Formula(field.at("rule"), scope), field.string_or("why", "")};
    });
  }

  void read_rules() {
    made_.constraints = rules_of(table_.items_of("constraints"), scope_);
    Scope with_alignment = scope_;
    with_alignment.define_variable(scope_.defines("alignment") ? kUnnamed : "alignment");
    made_.valid_when = rules_of(table_.items_of("valid_when"), with_alignment);
  }

  std::map<std::size_t, Value> some_values(const Field& table) const {
    const auto names = transformed(made_.params, &Parameter::name);
    table.allow_only(names);
    std::map<std::size_t, Value> values;
    for (std::size_t place = 0; place < names.size(); ++place) {
      const auto field = table.find(names[place]);
      if (!field) continue;
      if (field->is_list()) field->fail("expected one value, not a list");
      // 64.0 for a listed 64 must reach the source as 64.
      const auto& listed = made_.params[place].values;
      const auto same = std::find(listed.begin(), listed.end(), field->as_value());
      values[place] = same != listed.end() ? *same : field->as_value();
    }
    return values;
  }

  Assignment all_values(const Field& table) const {
    const std::map<std::size_t, Value> given = some_values(table);
    Assignment values = made_.first_values();
    for (std::size_t place = 0; place < values.size(); ++place) {
      if (given.contains(place)) {
        values[place] = given.at(place);
      } else if (made_.params[place].values.size() > 1) {
        table.fail(fmt::format("the parameter '{}' is missing; give it a value", made_.params[place].name));
      }
    }
    return values;
  }

  void read_candidates() {
    if (const auto field = table_.find("default")) made_.default_params = all_values(*field);
    if (const auto field = table_.find("portable")) made_.portable = all_values(*field);
    if (const auto field = table_.find("fallback")) made_.fallback = all_values(*field);
    for (const Field& field : table_.items_of("start")) made_.start.push_back(all_values(field));
    made_.deterministic = table_.bool_or("deterministic", true);
    made_.prune_spills = table_.bool_or("prune_spills", false);
    made_.any_size = table_.bool_or("any_size", false);
  }

  bool read_space_only() {
    const auto field = table_.find("space_only");
    if (!field || (!field->is_string() && !field->as_bool())) return false;
    made_.space_only = field->is_string() ? field->as_string() : field->where() + " is set";
    made_.kernel.sources = made_.reference.sources = std::make_shared<const Sources>();
    made_.evidence = Evidence::recording;
    made_.precision = "f32";
    return true;
  }

  Assignment last_values() const {
    return transformed(made_.params, [](const Parameter& param) { return param.values.back(); });
  }

  /// Nothing if these values give no plan, as a constraint may rule them out.
  std::optional<bool> has_a_part_for_each_block(const std::string& name, const Assignment& values) const try {
    const Plan plan = made_.kernel.plan(made_.variables(values));
    const Buffer& parts = *plan.find_buffer(name);
    const auto fits = [&](std::int64_t blocks) { return parts.count() == blocks * parts.combined().count(); };
    return std::ranges::any_of(plan.launches, [&](const Launch& launch) {
      return fits(volume(launch.grid)) || std::ranges::any_of(launch.grid, fits);
    });
  } catch (const InputError&) {
    return std::nullopt;
  }

  /// Adding up is a weak check for anything but partial sums, so it is assumed only of one part for each
  /// block. One candidate could fit that by chance.
  void require_known_parts() const {
    const std::vector<Field> fields = table_.at("args").items();
    for (std::size_t place = 0; place < fields.size(); ++place) {
      const ArgumentRule& arg = made_.kernel.args[place];
      if (arg.combine != Combine::sum || fields[place].find("combine")) continue;
      const auto first = has_a_part_for_each_block(arg.name, made_.first_values());
      const auto last = has_a_part_for_each_block(arg.name, last_values());
      if (!first.value_or(last.has_value()) || !last.value_or(true)) {
        fields[place].at("shape").fail(
            "this follows a parameter, so say how candidates are compared: combine = \"sum\", \"max\" or "
            "\"min\" for partial results, or `checked_shape` for the part that is not padding");
      }
    }
  }

  /// The blocks that a cap takes away write nothing. It may do so only on another GPU, or at another size.
  void refuse_capped_parts() const {
    const auto may_cap = [](const LaunchRule& rule) {
      return !rule.cap_grid.variables().empty() || rule.cap_grid.holds({});
    };
    if (std::ranges::none_of(made_.kernel.launches, may_cap)) return;
    const std::vector<Field> fields = table_.at("args").items();
    for (std::size_t place = 0; place < fields.size(); ++place) {
      const ArgumentRule& arg = made_.kernel.args[place];
      if (!arg.combine || arg.combine == Combine::crop) continue;
      if (arg.combine == Combine::sum && arg.role == Role::inout) continue;
      if (!has_a_part_for_each_block(arg.name, made_.first_values()).value_or(false) &&
          !has_a_part_for_each_block(arg.name, last_values()).value_or(false))
        continue;
      fields[place].fail(fmt::format(
          "'{}' has a part for each block, and `cap_grid` would leave some unwritten; {}remove `cap_grid`, "
          "and use a grid that fits, such as `device_sms`",
          arg.name, arg.combine == Combine::sum ? R"(give it role = "inout" and fill = "zeros". Or )" : ""));
    }
  }

  void read_reference(const SourceFinder& find_sources) {
    const auto table = table_.find("reference");
    if (!table) return do_without_reference();
    table->allow_only(keys_of("reference"));
    if (const auto params = table->find("params")) made_.reference_params = some_values(*params);
    made_.reference_is_candidate =
        !table->find("source") && !table->find("entry") && !table->find("launches");
    Scope scope = scope_;
    for (const Field& field : table->members_of("let"))
      scope.define_alias(field.key(), field.as_expression());
    for (const Field& arg : table->items_of("args")) {
      for (const char* key : {"file", "expected"}) {
        if (const auto file = arg.find(key)) file->fail("name files in the kernel's own `args`");
      }
    }
    made_.reference = read_recipe({*table, table_}, scope, made_.params, find_sources);
    take_as_combined(made_.reference, made_.kernel);
    take_as_combined(made_.kernel, made_.reference);
    match_buffers(*table);
  }

  /// Where `other` writes parts, `recipe` may build up the whole result from zeros. That is its only part.
  static void take_as_combined(Recipe& recipe, const Recipe& other) {
    for (ArgumentRule& arg : recipe.args) {
      const ArgumentRule* parts = find_in(other.args, arg.name, &ArgumentRule::name);
      if (arg.combine || arg.role != Role::inout || arg.fill != Fill::zeros) continue;
      if (parts == nullptr || !parts->combine) continue;
      arg.combine = parts->combine;
      arg.combined_shape = arg.shape;
    }
  }

  /// The kernel stands in for the reference, with the values of `default` or of the first candidate.
  void do_without_reference() {
    made_.reference = made_.kernel;
    made_.reference_is_candidate = true;
    const auto lacks_file = [](const ArgumentRule& arg) { return is_output(arg.role) && !arg.has_expected; };
    made_.evidence =
        std::ranges::any_of(made_.kernel.args, lacks_file) ? Evidence::each_other : Evidence::files;
    match_buffers(table_);
  }

  void match_buffers(const Field& reference) const {
    const std::vector<Value> variables = made_.variables(made_.first_values());
    const Plan ours{.buffers = made_.kernel.shared_buffers(variables)};
    const Plan theirs{.buffers = made_.reference.shared_buffers(variables)};
    const auto writes = [](const Buffer& buffer) { return is_output(buffer.role); };
    if (std::ranges::none_of(ours.buffers, writes)) {
      table_.at("args").fail("no argument is an output, so nothing can be checked; give one role = \"out\"");
    }
    for (const Buffer& buffer : theirs.buffers) {
      const Buffer* own = ours.find_buffer(buffer.name);
      if (own == nullptr || own->role != buffer.role || own->count() != buffer.count() ||
          (own->type != buffer.type && buffer.role != Role::out)) {
        const bool has_parts =
            own != nullptr && find_in(made_.kernel.args, buffer.name, &ArgumentRule::name)->combine;
        reference.fail(
            has_parts ? fmt::format(
                            R"(the kernel's '{}' is compared as {} element{}; give this one that size, and )"
                            R"(role = "out", or role = "inout" with fill = "zeros")",
                            buffer.name, own->count(), own->count() == 1 ? "" : "s")
                      : fmt::format("'{}' must match the kernel's buffer of that name in role, size and type",
                                    buffer.name));
      }
    }
    for (const Buffer& buffer : ours.buffers) {
      if (writes(buffer) && theirs.find_buffer(buffer.name) == nullptr) {
        reference.fail(fmt::format("the output '{}' is missing from its `args`; add it", buffer.name));
      }
    }
  }

  /// A quantity of the problem, the same for all candidates.
  Formula amount(const Field& field) const {
    Formula formula(field, scope_);
    if (!formula.variables().empty() && formula.variables().front() < made_.params.size()) {
      field.fail("this is the same for all candidates, so it cannot depend on a parameter");
    }
    const double value = formula.number(made_.variables(made_.first_values()));
    if (!std::isfinite(value) || value < 0) field.fail("expected a finite number that is not negative");
    return formula;
  }

  double amount_or(const Field& table, const std::string& key, double fallback) const {
    const auto field = table.find(key);
    return field ? amount(*field).number(made_.variables(made_.first_values())) : fallback;
  }

  void read_tolerance() {
    if (const auto field = table_.find("rtol")) made_.rtol = amount(*field);
    if (const auto field = table_.find("atol")) made_.atol = amount(*field);
    const auto sum_length = table_.find("sum_length");
    made_.sum_length = sum_length ? amount(*sum_length) : Formula(1024);
    const auto exact = table_.find("exact");
    if (exact && exact->is_table()) {
      exact->allow_only(keys_of("exact"));
      made_.exact = Tolerance{.rtol = amount_or(*exact, "rtol", 0), .atol = amount_or(*exact, "atol", 0)};
    } else if (exact && exact->as_bool()) {
      made_.exact = Tolerance{};
    }
    if (made_.exact) refuse_beside_files(*exact);
    for (const Field& set : table_.items_of("exact_inputs")) read_exact_inputs(set);
  }

  void refuse_beside_files(const Field& check) const {
    if (made_.evidence == Evidence::files)
      check.fail("this check uses other inputs than the files are for; remove it, or add a `reference`");
  }

  void read_exact_inputs(const Field& table) {
    table.allow_only(keys_of("exact_inputs"));
    refuse_beside_files(table);
    InputSet set{
        .name = table.at("name").as_string(),
        .exact = Tolerance{.rtol = amount_or(table, "rtol", 0), .atol = amount_or(table, "atol", 0)}};
    std::vector<std::string> inputs;
    for (const ArgumentRule& arg : made_.kernel.args) {
      if (arg.is_buffer() && is_input(arg.role)) inputs.push_back(arg.name);
    }
    table.at("buffers").allow_only(inputs);
    for (const Field& buffer : table.at("buffers").members()) {
      buffer.allow_only(keys_of("exact_values"));
      const std::vector<Field> values = buffer.at("values").items();
      if (values.size() != 2) buffer.at("values").fail("expected two values, such as [-1, 1]");
      const auto diagonals = buffer.find("diagonals");
      set.buffers[buffer.key()] = {.low = values[0].as_number(),
                                   .high = values[1].as_number(),
                                   .density = amount_or(buffer, "density", 1),
                                   .balanced = buffer.bool_or("balanced", false),
                                   .diagonals = diagonals ? diagonals->as_integer(1) : 0};
    }
    made_.exact_inputs.push_back(std::move(set));
  }

  void read_work() {
    double bytes = 0;
    for (const Buffer& buffer : made_.shared_buffers()) {
      bytes += static_cast<double>(buffer.bytes()) * (buffer.role == Role::inout ? 2 : 1);
    }
    made_.flops = amount_or(table_, "flops", 0);
    made_.bytes = amount_or(table_, "bytes", bytes);
    const auto precision = table_.find("precision");
    made_.precision = precision ? precision->as_choice(kPrecisions, data_type_aliases()) : "f32";
  }

  /// Holds a variable's place without being a name that an expression can use.
  static constexpr const char* kUnnamed = "";

  const Field& table_;
  Scope scope_;
  Description made_;
};

}  // namespace

std::vector<Value> read_parameter_values(const Field& field, const Scope& scope) {
  constexpr std::size_t kMostValues = 1'000'000;
  Value given = field.as_value();
  const bool computed = given.is_string() && given.as_string().find_first_of("[(") != std::string::npos;
  if (computed) given = Formula(field, scope).evaluate({}, std::identity());
  if (!given.is_list()) given = Value::List{given};
  const Value::List& listed = given.as_list();
  if (listed.empty()) field.fail("there are no values; give at least one");
  if (listed.size() > kMostValues) field.fail("a parameter can have at most a million values");

  // A long list is usually a range, which needs no search for repeats.
  const auto breaks_ascent = [](const Value& a, const Value& b) {
    return !a.is_integer() || !b.is_integer() || a.as_integer() >= b.as_integer();
  };
  if (listed.size() > 1 && std::ranges::adjacent_find(listed, breaks_ascent) == listed.end()) return listed;

  const auto is_whole = [](const Value& value) {
    return value.is_integer() || (value.is_float() && std::abs(value.as_number()) < 0x1p53 &&
                                  std::trunc(value.as_number()) == value.as_number());
  };
  const bool integers = !computed && std::ranges::all_of(listed, is_whole);
  std::vector<Value> values;
  std::unordered_set<std::string> seen;
  for (const Value& value : listed) {
    if (value.is_list() || (value.is_float() && !std::isfinite(value.as_number()))) {
      field.fail(fmt::format("a value must be a finite number, a boolean or a string, not {}",
                             shorten(value.repr(), 60)));
    }
    const Value kept = integers ? Value(value.as_integer()) : value;
    if (seen.insert(kept.repr()).second) values.push_back(kept);
  }
  return values;
}

Description read_description(const Field& table, const DeviceInfo& device, const SourceFinder& find_sources,
                             const std::map<std::string, Field>& sizes) {
  return DescriptionReader(table, device).read(find_sources, sizes);
}

}  // namespace tilesmith
