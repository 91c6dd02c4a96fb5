#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "core/base/enum_names.hpp"
#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "core/compile/flags.hpp"
#include "core/kernel/argument_reader.hpp"
#include "core/kernel/reader.hpp"
#include "core/kernel/reading/keys.hpp"

namespace tilesmith {
namespace {

std::optional<Field> inherited(const std::vector<Field>& tables, const std::string& key) {
  for (const Field& table : tables) {
    if (auto field = table.find(key)) return field;
  }
  return std::nullopt;
}

Field inherited_or_fail(const std::vector<Field>& tables, const std::string& key) {
  const auto field = inherited(tables, key);
  return field ? *field : tables.front().at(key);
}

std::vector<Field> inherited_items(const std::vector<Field>& tables, const std::string& key) {
  const auto field = inherited(tables, key);
  return field ? field->items() : std::vector<Field>{};
}

/// Splits "a{X}b" into the texts around the holes and the holes' expressions.
std::pair<std::vector<std::string>, std::vector<Expression>> split_entry(const Field& field) {
  const std::string text = field.as_string();
  std::vector<std::string> texts;
  std::vector<Expression> holes;
  std::size_t from = 0;
  for (std::size_t open = 0; (open = text.find('{', from)) != std::string::npos;) {
    const std::size_t close = text.find('}', open);
    if (close == std::string::npos) field.fail("a '{' is not closed; write a parameter as {NAME}");
    texts.push_back(text.substr(from, open - from));
    holes.push_back(field.blame([&] { return Expression::parse(text.substr(open + 1, close - open - 1)); }));
    from = close + 1;
  }
  texts.push_back(text.substr(from));
  if (text.empty() || text.find('\n') != std::string::npos)
    field.fail("expected a kernel's name, on one line");
  return {texts, holes};
}

bool has_outer_comma(std::string_view text) {
  int depth = 0;
  char quote = 0;
  for (const char c : text) {
    if (quote != 0) {
      if (c == quote) quote = 0;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (c == ',' && depth == 0) {
      return true;
    } else {
      depth += c == '(' || c == '[' ? 1 : c == ')' || c == ']' ? -1 : 0;
    }
  }
  return false;
}

/// Braces in a flag are C++, as in -DINIT={a,b}, unless they hold one expression of the config's names.
std::optional<Expression> hole_in(std::string_view text, const Scope& scope) {
  if (has_outer_comma(text)) return std::nullopt;
  try {
    const Expression hole = Expression::parse(text);
    const std::vector<std::string> names = hole.names();
    const auto is_known = [&scope](const std::string& name) { return scope.defines(name); };
    return !names.empty() && std::ranges::all_of(names, is_known) ? std::optional(hole) : std::nullopt;
  } catch (const ExpressionError&) {
    return std::nullopt;
  }
}

/// The names in the holes of every entry. As macros they would break the template that declares them.
std::set<std::string> names_in_entries(const std::vector<Field>& tables) {
  std::vector<Field> holders = tables;
  for (const Field& table : tables) {
    for (const char* key : {"launches", "prepare"}) {
      for (const Field& launch : table.items_of(key)) holders.push_back(launch);
    }
  }
  std::set<std::string> names;
  for (const Field& holder : holders) {
    for (const Field& entry : holder.items_of("entry")) {
      for (const Expression& hole : split_entry(entry).second) {
        for (const std::string& name : hole.names()) names.insert(name);
      }
    }
  }
  return names;
}

class RecipeReader {
 public:
  RecipeReader(const std::vector<Field>& tables, const Scope& scope, const std::vector<Parameter>& params)
      : tables_(tables), scope_(scope), params_(params) {}

  Recipe read(const SourceFinder& find_sources) && {
    const Field source = inherited_or_fail(tables_, "source");
    read_flags();
    read_defines();
    SourceRequest request{transformed(source.items(), &Field::as_string),
                          transformed(inherited_items(tables_, "include_dirs"), &Field::as_string),
                          [this] { return possible_macros(); }, is_relocatable()};
    if (request.files.empty()) source.fail("expected a file, or a list of files");
    if (const auto compiler = inherited(tables_, "compiler")) {
      recipe_.compiler = *from_name<Compiler>(compiler->as_choice({"auto", "nvrtc", "nvcc"}));
      if (recipe_.compiler == Compiler::nvrtc && request.files.size() > 1)
        compiler->fail("only nvcc links several files; remove this key");
    }
    request.is_relocatable = request.is_relocatable && recipe_.compiler != Compiler::nvrtc;
    recipe_.sources = source.blame([&] { return find_sources(request); });
    if (!recipe_.sources->is_users && !sort_flags(first_flags()).includes.empty())
      inherited(tables_, "flags")->fail("a plugin's kernel cannot use -include; #include the file instead");
    recipe_.args = read_arguments(inherited_or_fail(tables_, "args").items(), scope_, params_.size());
    for (const Field& field : inherited_items(tables_, "prepare"))
      recipe_.prepare.push_back(read_preparation(field));
    read_launches();
    return std::move(recipe_);
  }

 private:
  Formula compile_time(const Field& field, const Expression& expression) const {
    Formula formula(field, expression, scope_);
    if (formula.reads(params_.size()) || formula.reads(params_.size() + 1)) {
      field.fail("the dynamic size cannot be compiled in; pass it as an argument, or remove `dynamic`");
    }
    return formula;
  }

  void read_flags() {
    for (const Field& field : inherited_items(tables_, "flags")) {
      const std::string flag = field.as_string();
      // Headers found this way would be missing from the cache key.
      for (const std::string& option : join_operands({flag, "operand"})) {
        if (!header_path_in(option).empty())
          field.fail("name header folders in `include_dirs`, so that edits are noticed");
        if (names_options_file(option))
          field.fail("a file of options is not read; copy its options into `flags`");
      }
      TextPattern& pattern = recipe_.flags.emplace_back();
      std::size_t from = 0;
      for (std::size_t open = 0; (open = flag.find('{', open)) != std::string::npos; ++open) {
        const std::size_t close = flag.find_first_of("{}", open + 1);
        if (close == std::string::npos || flag[close] == '{') continue;
        const auto hole = hole_in(flag.substr(open + 1, close - open - 1), scope_);
        if (!hole) continue;
        pattern.texts.push_back(flag.substr(from, open - from));
        pattern.holes.push_back(compile_time(field, *hole));
        from = close + 1;
      }
      pattern.texts.push_back(flag.substr(from));
    }
  }

  /// The texts that a pattern gives. If there are too many to list, one of them ends at the first hole.
  std::set<std::string> possible_texts(const TextPattern& pattern) const {
    constexpr std::size_t kMostTexts = 64, kMostTries = 1024;
    std::set<std::size_t> read;
    for (const Formula& hole : pattern.holes) read.insert(hole.variables().begin(), hole.variables().end());
    const Recipe alone{.flags = {pattern}};
    std::vector<Value> variables(params_.size());
    std::set<std::string> texts;
    for (std::size_t number = 0; number < kMostTries && texts.size() <= kMostTexts; ++number) {
      std::size_t rest = number;
      for (const std::size_t place : read) {
        const auto& values = params_[place].values;
        variables[place] = values[rest % values.size()];
        rest /= values.size();
      }
      if (rest > 0) return texts;
      try {
        texts.insert(alone.program(variables, "").flags[0]);
      } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): a constraint may rule these values out
      }
    }
    texts.insert(pattern.texts[0]);
    return texts;
  }

  bool is_relocatable() const {
    const SortedFlags sorted =
        sort_flags(transformed(recipe_.flags, [](const TextPattern& flag) { return flag.texts.front(); }));
    return sorted.is_relocatable || sorted.optimises_at_link;
  }

  /// With one of the texts that each can give.
  std::vector<std::string> first_flags() const {
    return transformed(recipe_.flags, [this](const TextPattern& flag) {
      const std::set<std::string> texts = possible_texts(flag);
      return texts.empty() ? flag.texts.front() : *texts.rbegin();
    });
  }

  /// An include may be spelt with any of these. The files of -include are among them.
  std::vector<std::string> possible_macros() const {
    const std::vector<std::string> first = first_flags();
    const std::vector<std::string> includes = sort_flags(first).includes;
    std::vector<std::string> lines;
    for (std::size_t place = 0; place < first.size(); ++place) {
      std::vector<std::string> flags = first;
      for (const std::string& text : possible_texts(recipe_.flags[place])) {
        flags[place] = text;
        const SortedFlags sorted = sort_flags(flags);
        if (sorted.includes != includes)
          inherited(tables_, "flags")
              ->fail("-include cannot be tuned; write `#include NAME` with a parameter");
        std::istringstream directives(sorted.directives);
        for (std::string line; std::getline(directives, line);) add_once(lines, line);
      }
    }
    for (const std::string& file : includes) lines.push_back(fmt::format("#include \"{}\"", file));
    for (const auto& [name, formula] : recipe_.defines) {
      for (const std::string& text : possible_texts({{"", ""}, {formula}}))
        lines.push_back(fmt::format("#define {} {}", name, text));
    }
    return lines;
  }

  std::vector<Formula> read_extent(const Field& field) const {
    auto sizes = transformed(field.items(), [&](const Field& size) { return Formula(size, scope_); });
    if (sizes.empty() || sizes.size() > 3) field.fail("expected one to three sizes: [x, y, z]");
    return sizes;
  }

  /// `tables` give the keys; `args` lists the arguments' names, or is missing for all of them.
  LaunchRule read_launch(const std::vector<Field>& tables, const std::optional<Field>& args) const {
    LaunchRule rule{.grid = read_extent(inherited_or_fail(tables, "grid")),
                    .block = read_extent(inherited_or_fail(tables, "block"))};
    const Field entry = inherited_or_fail(tables, "entry");
    // A reference with an `entry` of its own may have no loop over a capped grid.
    const std::vector<Field> same_kernel =
        tables.front().find("entry") ? std::vector{tables.front()} : tables;
    const auto [texts, holes] = split_entry(entry);
    rule.entry.texts = texts;
    for (const Expression& hole : holes) rule.entry.holes.push_back(compile_time(entry, hole));
    if (const auto cluster = inherited(tables, "cluster")) rule.cluster = read_extent(*cluster);
    if (const auto shared = inherited(tables, "shared_memory")) rule.shared_memory = Formula(*shared, scope_);
    if (const auto overlap = tables.front().find("overlap"))
      rule.overlap = compile_time(*overlap, overlap->as_expression());
    for (const auto& [key, member] :
         {std::pair{"cooperative", &LaunchRule::cooperative}, {"cap_grid", &LaunchRule::cap_grid}}) {
      if (const auto field = inherited(same_kernel, key))
        rule.*member = compile_time(*field, field->as_expression());
    }
    if (const auto count = inherited(same_kernel, "device_launches"))
      rule.device_launches = Formula(*count, scope_);

    if (args) {
      for (const Field& arg : args->items()) rule.args.push_back(find_argument(arg, recipe_.args));
      return rule;
    }
    // Some reach the kernel in another way.
    for (std::size_t place = 0; place < recipe_.args.size(); ++place) {
      const auto carries_it = [&](const ArgumentRule& arg) {
        return (arg.map && arg.map->buffer == place) || contains(arg.fields, place) ||
               (arg.via && contains(arg.via->buffers, recipe_.args[place].name));
      };
      if (recipe_.args[place].constant.empty() && std::ranges::none_of(recipe_.args, carries_it))
        rule.args.push_back(place);
    }
    return rule;
  }

  LaunchRule read_listed_launch(const Field& field) const {
    field.allow_only(keys_of("launch"));
    return read_launch({field}, field.find("args"));
  }

  /// It is not timed, so it may not touch what changes from call to call.
  LaunchRule read_preparation(const Field& field) const {
    LaunchRule rule = read_listed_launch(field);
    const auto stays = [this](const std::string& name) {
      const ArgumentRule& arg = *find_in(recipe_.args, name, &ArgumentRule::name);
      return !arg.runtime && (arg.value || arg.role == Role::packed || arg.weights);
    };
    for (const std::size_t place : rule.args) {
      const ArgumentRule& arg = recipe_.args[place];
      if (!std::ranges::all_of(arg.via ? arg.via->buffers : std::vector{arg.name}, stays)) {
        field.fail(
            fmt::format("'{}' is neither weights nor packed; leave it out of this step's `args`", arg.name));
      }
    }
    return rule;
  }

  void read_launches() {
    for (const Field& table : tables_) {
      if (const auto launches = table.find("launches")) {
        for (const char* key : {"entry", "grid", "block", "cluster", "shared_memory", "overlap",
                                "cooperative", "cap_grid", "device_launches"}) {
          if (const auto stray = table.find(key))
            stray->fail("with `launches`, move this key into each launch");
        }
        for (const Field& field : launches->items()) recipe_.launches.push_back(read_listed_launch(field));
        if (recipe_.launches.empty()) launches->fail("expected at least one launch");
        return;
      }
      if (table.find("entry")) break;
    }
    recipe_.launches.push_back(read_launch(tables_, std::nullopt));
  }

  void define(const Field& field, const std::string& name, const Expression& expression) {
    if (!is_identifier(name))
      field.fail(fmt::format("'{}' cannot name a macro; use letters, digits and _", name));
    recipe_.defines[name] = compile_time(field, expression);
  }

  void read_defines() {
    const auto defines = inherited(tables_, "defines");
    if (!defines) {
      const std::set<std::string> used = names_in_entries(tables_);
      for (const Parameter& param : params_) {
        if (!used.contains(param.name))
          define(tables_.back().at("params"), param.name, Expression::parse(param.name));
      }
    } else if (defines->is_table()) {
      for (const Field& field : defines->members()) define(field, field.key(), field.as_expression());
    } else {
      for (const Field& field : defines->items()) define(field, field.as_string(), field.as_expression());
    }
  }

  const std::vector<Field>& tables_;
  const Scope& scope_;
  const std::vector<Parameter>& params_;
  Recipe recipe_;
};

}  // namespace

Recipe read_recipe(const std::vector<Field>& tables, const Scope& scope, const std::vector<Parameter>& params,
                   const SourceFinder& find_sources) {
  return RecipeReader(tables, scope, params).read(find_sources);
}

}  // namespace tilesmith
