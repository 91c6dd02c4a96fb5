#include "reports/init_config.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string.hpp>
#include <nlohmann/json.hpp>
#include <regex>

#include "core/base/error.hpp"
#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "core/config/toml.hpp"
#include "core/kernel/texture.hpp"

namespace tilesmith::init {
namespace {

namespace fs = std::filesystem;

/// As it stands after an `=`.
std::string toml_value(const Json& value) {
  const std::string text = format_toml({{"table", {{"key", value}}}});
  return boost::trim_copy(text.substr(text.find('=') + 1));
}

/// Numbers and booleans become TOML's own. All else is text.
Json knob_value(const std::string& text) {
  const Json parsed = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return parsed.is_boolean() || (parsed.is_number_integer() && text.size() < 19) ? parsed : Json(text);
}

bool is_spelt(const std::string& name, const char* pattern) {
  return std::regex_match(name, std::regex(pattern, std::regex::icase));
}

/// The numbers that a C++ type is made of.
struct Elements {
  std::string type;          ///< Empty if a config has no name for them.
  std::vector<int> extents;  ///< Of arrays and vector types.
  int pointers = 0;
};

Elements elements_of(const std::string& cpp_type) {
  static const std::map<std::string, std::string> names{{"float", "f32"},
                                                        {"double", "f64"},
                                                        {"__half", "f16"},
                                                        {"__nv_bfloat16", "bf16"},
                                                        {"__nv_fp8_e4m3", "e4m3"},
                                                        {"bool", "bool"},
                                                        {"char", "i8"},
                                                        {"uchar", "u8"},
                                                        {"short", "i16"},
                                                        {"ushort", "u16"},
                                                        {"int", "i32"},
                                                        {"uint", "u32"},
                                                        {"long", "i64"},
                                                        {"ulong", "u64"},
                                                        {"longlong", "i64"},
                                                        {"ulonglong", "u64"},
                                                        {"c10::Half", "f16"},
                                                        {"c10::BFloat16", "bf16"},
                                                        {"cutlass::half_t", "f16"},
                                                        {"cutlass::bfloat16_t", "bf16"}};
  static const std::regex noise(R"(\b(const|volatile|restrict|signed)\b|\[\d+\]|[ *()])"),
      extent(R"(\[(\d+)\])");
  Elements elements{.pointers = static_cast<int>(std::ranges::count(cpp_type, '*'))};
  for (std::sregex_iterator at(cpp_type.begin(), cpp_type.end(), extent), end; at != end; ++at)
    elements.extents.push_back(std::stoi(at->str(1)));
  std::string name = boost::replace_first_copy(std::regex_replace(cpp_type, noise, ""), "unsigned", "u");
  static const std::regex complex(R"((?:[\w:]+::)?complex<(.+)>)");
  if (std::smatch match; std::regex_match(name, match, complex)) {
    elements.extents.push_back(2);
    name = match.str(1);
  } else if (!names.contains(name) && name.back() >= '1' && name.back() <= '4') {
    elements.extents.push_back(name.back() - '0');
    name.pop_back();
  }
  if (names.contains(name)) elements.type = names.at(name);
  return elements;
}

class Drafter {
 public:
  explicit Drafter(const Sketch& sketch) : sketch_(sketch) {
    for (const Knob& knob : sketch.knobs) taken_.insert(knob.name);
  }

  std::string write(const InitOptions& options, const fs::path& folder) && {
    guess_problem();
    guess_launch();
    text_ =
        "# Written by `tilesmith init`. Check each line marked GUESS, and complete each one marked FILL IN.\n"
        "[[kernel]]\n";
    add("name", sketch_.head.short_name());
    const auto from_config = [&](const fs::path& path) { return path_text(path, folder); };
    Json files = Json::array({from_config(options.source)});
    for (const std::string& linked : sketch_.sources->linked)
      files.push_back(from_config(options.source.parent_path() / linked));
    add("source", files.size() == 1 ? files[0] : files);
    if (!options.include_dirs.empty()) add("include_dirs", transformed(options.include_dirs, from_config));
    add("entry", sketch_.entry, guessed_values(/*fixed=*/true));
    add("problem", problem_, guess("put in your own sizes and values"));
    add("params", params_, guess("list the values to search"));
    add("default", default_, guess("the candidate that you run today" + guessed_values(/*fixed=*/false)));
    add("grid", grid(block_), guess("a thread for each element"));
    add("block", block_, guess("threads in a block"));
    if (sketch_.syncs_grid) add("cap_grid", true, guess("it loops over a grid whose blocks all run at once"));
    if (uses("extern __shared__"))
      add("shared_memory", std::int64_t{48} * 1024 - sketch_.static_shared_bytes,
          guess("the bytes of the extern __shared__ array"));
    text_ += "args = [\n";
    for (std::size_t place = 0; place < names_.size(); ++place)
      add_argument(sketch_.arguments[place], names_[place]);
    text_ += "]\n";
    suggest_reference();
    return std::move(text_);
  }

 private:
  static std::string guess(const std::string& what) { return fmt::format(" {}: {}", kGuessMark, what); }

  static std::string path_text(const fs::path& path, const fs::path& folder) {
    // A link to a source keeps its own folder, where its includes are looked for.
    const fs::path whole = fs::weakly_canonical(fs::absolute(path).parent_path()) / path.filename();
    std::string text = path.is_absolute()
                           ? path
                           : whole.lexically_relative(fs::weakly_canonical(fs::absolute(folder / ".")));
    if (Json::parse(json_text(text)) != text)
      throw InputError(
          fmt::format("{}: a config cannot hold a name that is not UTF-8; rename it", path.string()));
    return text;
  }

  bool uses(const std::string& word) const { return sketch_.uses.words.contains(word); }

  void add(const std::string& key, const Json& value, const std::string& comment = "") {
    text_ += fmt::format("{} = {}{}\n", key, toml_value(value), comment);
  }

  /// One that no parameter has, and that means nothing else in an expression.
  std::string free_name(std::string name) {
    if (is_spelt(name, "and|else|for|if|in|not|or|true|false|alignment|device_\\w+")) name += '_';
    while (!taken_.insert(name).second) name += '_';
    return name;
  }

  std::string guessed_values(bool fixed) const {
    std::vector<std::string> values;
    for (const Knob& knob : sketch_.knobs) {
      if (knob.is_guess && knob.is_fixed == fixed) values.push_back(printable(knob.name));
    }
    if (values.empty()) return "";
    const std::string remark = fmt::format("the source gives no value for {}", fmt::join(values, ", "));
    return fixed ? guess(remark) : "; " + remark;
  }

  /// Integer arguments become names in `problem`, so that one line sets them all.
  void guess_problem() {
    for (const Argument& argument : sketch_.arguments) {
      std::string name = argument.declared.name.substr(argument.declared.name.rfind(':') + 1);
      if (!is_identifier(name) || contains(names_, name)) name = fmt::format("arg{}", names_.size() + 1);
      names_.push_back(name);
      if (argument.traits.is_pointer || argument.traits.kind != KernelParameter::Kind::integer ||
          is_texture(argument))
        continue;
      const std::string& key = constants_[name] = free_name(name);
      const bool is_size = is_spelt(
          name,
          R"([a-z]|n[xyz]|n_?(um|elem)\w*|\w*(rows|cols|columns|width|height|depth|size|len|length|count|dim|batch))");
      if (is_size) sizes_.push_back(key);
      problem_[key] = 1;
    }
    if (sizes_.empty()) sizes_.push_back(free_name("n"));
    if (sizes_.size() == 1 && uses("threadIdx.y")) sizes_.push_back(sizes_[0]);
    for (const std::string& size : sizes_) problem_[size] = sizes_.size() == 1 ? 1 << 20 : 1024;
    sizes_.resize(std::min<std::size_t>(sizes_.size(), 2));
    if (is_spelt(sizes_[0], R"(w|nx|\w*(width|cols|columns))")) std::swap(sizes_.front(), sizes_.back());
  }

  /// Other values of a knob may change what the kernel computes, so only the block's size starts with
  /// several.
  void guess_launch() {
    for (const Knob& knob : sketch_.knobs) {
      if (knob.is_fixed) continue;
      default_[knob.name] = knob_value(knob.value);
      params_[knob.name] = Json::array({default_[knob.name]});
    }
    if (uses("threadIdx.y")) {
      add_block_side("BLOCK_X", R"((block_?(size|dim)?|threads)_?x)", {8, 16, 32}, 16);
      add_block_side("BLOCK_Y", R"((block_?(size|dim)?|threads)_?y)", {8, 16, 32}, 16);
    } else {
      add_block_side("BLOCK", R"(k?(block_?(size|dim|threads)?(_?x)?|(num_?|n)?threads(_?per_?block)?|tpb))",
                     {64, 128, 256, 512}, 256);
    }
  }

  void add_block_side(std::string name, const char* pattern, std::set<std::int64_t> sizes,
                      std::int64_t usual) {
    const auto knob = std::ranges::find_if(sketch_.knobs, [&](const Knob& each) {
      const bool is_bound = !uses("threadIdx.y") && uses("__launch_bounds__(" + each.name);
      return !each.is_fixed && knob_value(each.value).is_number() &&
             (is_bound || is_spelt(each.name, pattern));
    });
    if (knob == sketch_.knobs.end()) {
      // It becomes a macro, which must change no word of the source.
      const auto has_name = [&name](const auto& file) { return has_word(file.second, name); };
      while (std::ranges::any_of(sketch_.sources->files, has_name)) name += '_';
      name = free_name(name);
    } else {
      name = knob->name;
      if (!knob->is_guess) usual = knob_value(knob->value);
    }
    sizes.insert(usual);
    params_[name] = sizes;
    default_[name] = usual;
    block_.push_back(name);
  }

  Json grid(const Json& block) const {
    const auto blocks = [&](const std::string& size, std::size_t axis) {
      return fmt::format("ceil_div({}, {})", size,
                         block[axis].is_string() ? block[axis].get<std::string>() : block[axis].dump());
    };
    if (block.size() == 1) return Json::array({blocks(fmt::format("{}", fmt::join(sizes_, " * ")), 0)});
    return Json::array({blocks(sizes_.back(), 0), blocks(sizes_.front(), 1)});
  }

  /// To the compiler, these are plain integers.
  static bool is_texture(const Argument& argument) {
    return !argument.traits.texture_reads.empty() ||
           boost::contains(argument.declared.text, "cudaTextureObject_t") ||
           boost::contains(argument.declared.text, "cudaSurfaceObject_t");
  }

  /// For an argument that the kernel does not have.
  std::string derived_name(std::string name) const {
    while (contains(names_, name)) name += '_';
    return name;
  }

  /// Adds a buffer and its texture. False unless the kernel's code shows what kind of texture that is.
  bool add_texture(const Argument& argument, const std::string& name) {
    const std::vector<std::string>& reads = argument.traits.texture_reads;
    Buffer texels{.name = derived_name(name + "_texels"), .shape = {1}};
    while (texels.shape.size() < 4 && !implied_texture(texels, reads)) texels.shape.push_back(1);
    std::optional<Texture> texture = implied_texture(texels, reads);
    if (!texture || argument.traits.is_pointer || argument.traits.kind != KernelParameter::Kind::integer)
      return false;
    Json shape = sizes_;
    if (shape.size() != texels.shape.size())
      shape = texels.shape.size() == 1 ? Json{fmt::format("{}", fmt::join(sizes_, " * "))}
                                       : Json(std::vector(texels.shape.size(), 64));
    texture->channels = channels_needed(reads, texels.type);
    if (texture->channels > 1) {
      shape.push_back(texture->channels);
      texels.shape.push_back(texture->channels);
    }
    const Json buffer{
        {"name", texels.name}, {"type", misread(*texture, texels, reads) ? "i32" : "f32"}, {"shape", shape}};
    Json table{{"name", name},          {"type", "texture"},
               {"buffer", texels.name}, {"channels", texture->channels},
               {"filter", "point"},     {"address", "clamp"}};
    if (texture->layered) table["layered"] = true;
    text_ += fmt::format("  {},{}\n  {},{}\n", toml_value(buffer), guess("type and shape"), toml_value(table),
                         guess("as your host code sets them"));
    return true;
  }

  /// For an output with a part for each block. Gives the comment.
  std::string guess_combination(Json& table) const {
    const std::string name = sketch_.head.short_name();
    const auto is_named = [&name](const char* way) {
      return std::regex_search(name, std::regex(fmt::format("(^|_)(abs)?{0}(imum)?(_|$)", way)));
    };
    if (sketch_.syncs_grid) {  // The blocks that `cap_grid` takes away write nothing.
      table["role"] = "inout";
      table["fill"] = "zeros";
    }
    table["combine"] = sketch_.syncs_grid ? "sum" : is_named("max") ? "max" : is_named("min") ? "min" : "sum";
    return guess(R"(shape, role, and whether your caller takes the "sum", "max" or "min" of the parts)");
  }

  void add_argument(const Argument& argument, const std::string& name) {
    if (add_texture(argument, name)) return;
    const Elements elements = elements_of(argument.type);
    Json table{{"name", name}, {"type", elements.type}};
    std::string comment;
    if (constants_.contains(name)) {
      if (elements.type.empty()) table["type"] = fmt::format("i{}", 8 * argument.traits.bytes);  // An enum.
      table["value"] = constants_.at(name);
    } else if (argument.is_variable && elements.pointers == 0 && !elements.type.empty()) {
      table["shape"] = elements.extents.empty() ? std::vector{1} : elements.extents;
      table["constant"] = argument.declared.name;
      comment = guess("random values; give a `range` or a `file` if they will not do");
    } else if (argument.traits.is_pointer && elements.pointers <= 2 && !elements.type.empty() &&
               !is_texture(argument)) {
      const bool is_table = elements.pointers == 2;
      table["shape"] = sizes_;
      // With several sizes, a block more likely has a row to itself.
      const bool has_parts = argument.declared.one_for_each_block && sizes_.size() == 1 && !is_table;
      if (has_parts) table["shape"] = grid(block_);
      if (is_table && sizes_.size() == 1) table["shape"] = {2, sizes_.front()};
      for (const int extent : elements.extents) table["shape"].push_back(extent);
      // With `inout`, whatever the kernel does to a buffer is compared.
      table["role"] = argument.traits.is_const ? "in" : argument.declared.only_assigned ? "out" : "inout";
      comment = guess(argument.traits.is_const ? "shape" : "shape and role");
      if (has_parts) comment = guess_combination(table);
      if (is_table) {
        text_ += fmt::format("  {},{}\n", toml_value(table), comment);
        table = {{"name", derived_name(name + "_table")}, {"type", "pointers"}, {"rows", name}};
        comment = guess("a pointer to each row");
      }
    } else if (elements.type.empty() && !argument.is_variable && !argument.traits.is_pointer &&
               argument.traits.bytes == 1) {
      table["type"] = "u8";
      table["value"] = 0;
      comment = guess("a struct with no members");
    } else if (elements.type.empty() || !elements.extents.empty() || elements.pointers > 0 ||
               is_texture(argument)) {
      table["type"] = "?";
      comment = fmt::format(" {}: {}", kBlankMark,
                            printable(is_texture(argument) ? argument.declared.text : argument.type));
      if (argument.type == "CUtensorMap_st")
        comment += R"(; use type = "tensor_map", with a buffer and a box)";
      else if (!argument.traits.is_pointer && argument.traits.kind == KernelParameter::Kind::other &&
               !argument.is_variable)
        comment +=
            fmt::format(R"( has {} bytes; list its members first, and use type = "struct", fields = [...])",
                        argument.traits.bytes);
    } else {
      // 0, 1 or two equal values would hide mistakes.
      table["value"] = elements.type == "bool" ? Json(true) : Json(0.5 + 0.375 * scalars_++);
      if (elements.type == "f32" || elements.type == "f64") table["runtime"] = true;
      comment = guess("value");
    }
    text_ += fmt::format("  {},{}\n", toml_value(table), comment);
  }

  void suggest_reference() {
    const auto names = [](const KernelHead& head) { return transformed(head.parameters, &Declared::name); };
    const auto twin = std::ranges::find_if(sketch_.kernels, [&](const KernelHead& other) {
      return other.name != sketch_.head.name &&
             is_spelt(other.name, ".*(plain|naive|ref|simple|basic|gold).*") &&
             other.template_parameters.empty() && names(other) == names(sketch_.head);
    });
    const Json block =
        transformed(block_, [this](const Json& name) { return default_[name.get<std::string>()]; });
    const Json reference{
        {"entry", twin == sketch_.kernels.end() ? "?" : twin->name}, {"grid", grid(block)}, {"block", block}};
    text_ +=
        "# Without a reference that you trust, candidates are only compared with each other.\n"
        "# Check the next line before you use it. Its launch and your shapes must cover all the data.\n# ";
    add("reference", reference);
  }

  const Sketch& sketch_;
  std::set<std::string> taken_;
  std::vector<std::string> names_, sizes_;
  std::map<std::string, std::string> constants_;  ///< The name in `problem` of each integer argument.
  Json problem_ = Json::object(), params_ = Json::object(), default_ = Json::object(), block_ = Json::array();
  int scalars_ = 0;
  std::string text_;
};

}  // namespace

std::string draft_config(const Sketch& sketch, const InitOptions& options, const fs::path& folder) {
  return Drafter(sketch).write(options, folder);
}

}  // namespace tilesmith::init
