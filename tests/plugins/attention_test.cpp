#include "search/gpu/build.hpp"
#include "search/gpu/rig.hpp"
#include "search/gpu/vendor_choice.hpp"
#include "search/space/space.hpp"
#include "tests/data/planted_attention.hpp"
#include "tests/plugins/gpu_sweep.hpp"
#include "tests/support/layer_dice.hpp"
#include "tests/support/sample_size.hpp"

namespace tilesmith::test {
namespace {

std::string attention_layer(const std::string& keys, const std::string& name = "a") {
  return fmt::format("[[layer]]\nname = '{}'\nplugin = 'attention'\n{}\n", name, keys);
}

class AttentionDice : Dice {
 public:
  using Dice::Dice;

  std::string keys() {
    const int kv_heads = between(1, 3), length = chance(0.45) ? between(1, chance(0.5) ? 1 : 20) : size(330);
    const int head_size = chance(0.5)   ? 32 << between(0, 2)
                          : chance(0.8) ? 8 * between(1, 32)
                                        : between(1, 300);
    std::string text = fmt::format(
        "dtype = '{}'\nbatch = {}\nheads = {}\nkv_heads = {}\nhead_size = {}\nlength = {}\n"
        "causal = {}\nmask = {}\noverlap = {}\n",
        one_of({"f16", "f16", "bf16", "bf16", "f32"}), between(1, chance(0.2) ? 60 : 5),
        kv_heads * (chance(0.5) ? 1 : between(2, 7)), kv_heads, head_size, length, chance(0.4), chance(0.4),
        chance(0.5));
    const int most = chance(0.3) ? length + between(1, 300) : length;
    if (most > length) text += fmt::format("max_length = {}\n", most);
    const bool is_packed = chance(0.3);
    if (is_packed) text += "packed = true\n";
    if (chance(0.25)) return text + fmt::format("cache = {}\n", most + size(1200));
    if (!is_packed && (most == length || chance(0.5))) {
      text += fmt::format("key_length = {}\n",
                          chance(0.3) ? 64 * between(1, 8) : size(length <= 20 ? 1500 : 500));
    }
    if (chance(0.2)) text += "scale = " + one_of({"1.0", "0.01", "0.3"}) + "\n";
    return chance(0.4) ? text + bias(most == length && chance(0.4)) : text;
  }

 private:
  std::string bias(bool has_batch) {
    std::string axes = has_batch ? "'batch', " : "";
    for (const auto& [axis, share] : {std::pair{"'head', ", 0.6}, {"'query', ", 0.6}, {"'key', ", 0.9}})
      axes += chance(share) ? axis : "";
    return fmt::format("bias = [{}]\n{}", axes, !has_batch && chance(0.5) ? "bias_period = 3\n" : "");
  }
};

std::string random_attention(const std::string& /*plugin*/, Random& random) {
  return attention_layer(AttentionDice(random).keys());
}

// ---- Describing

using Attention = Sandbox;

TEST_F(Attention, EveryFamilyCompiles) {
  const std::string config = write(
      "c.toml",
      attention_layer(
          "dtype = 'f16'\nbatch = 3\nheads = 4\nkv_heads = 2\nhead_size = 40\nlength = 20\nkey_length = 301\n"
          "causal = true\nmask = true\nbias = ['head', 'query', 'key']\noverlap = true"));
  for (const auto& [arch, families] : {std::pair{"sm_90a", 5}, {"sm_80", 3}}) {
    const Outcome outcome = tilesmith(
        {"check", config, "--arch", arch, "--compile", "1", "--json", "--cache-dir", path("cache")});
    ASSERT_EQ(outcome.code, 0) << outcome.err << outcome.out;
    EXPECT_EQ(outcome.compiled(), families) << outcome.out;
  }
}

TEST_F(Attention, EveryFamilyCompilesWithAFreeLengthOrACache) {
  const std::string keys =
      "dtype = 'bf16'\nbatch = 3\nheads = 4\nkv_heads = 2\nhead_size = 32\nmask = true\nmax_length = 90\n";
  const std::string config =
      write("c.toml", attention_layer(keys + "length = 20") +
                          attention_layer(keys + "length = 1\ncache = 300\ncausal = true", "b"));
  const Outcome outcome =
      tilesmith({"check", config, "--compile", "1", "--json", "--cache-dir", path("cache")});
  ASSERT_EQ(outcome.code, 0) << outcome.err << outcome.out;
  EXPECT_EQ(outcome.compiled(), 7) << outcome.out;
}

TEST_F(Attention, StartsAreInTheirSpaceAndFitTheDevice) {
  Random random(1);
  std::set<std::string> seen;
  for (int i = 0; i < sample_size(16, 8); ++i) {
    const std::string config = random_attention("", random);
    const Problem problem = problems(config, "sm_90a").front();
    const Space space(problem);
    for (const Description& family : problem.families) {
      for (const Assignment& start : family.start) {
        EXPECT_TRUE(space.locate(make_candidate(family, start)))
            << make_candidate(family, start).text() << "\n"
            << config;
        EXPECT_NO_THROW(make_build(family, start, family.size, typical_device("sm_90a"))) << config;
        seen.insert(family.name);
      }
    }
  }
  EXPECT_THAT(seen, ElementsAre("decode", "decode_cluster", "mma", "portable", "wgmma"));
}

TEST_F(Attention, ImpossibleLayersAreRefusedAtTheirKey) {
  const std::map<std::string, std::string> cases{{"kv_heads = 4", ":8: kv_heads: "},
                                                 {"packed = true\nkey_length = 9", ":8: packed: "},
                                                 {"scale = -1.0", ":8: scale: "},
                                                 {"bias = true", ":8: bias: "},
                                                 {"bias = ['key', 'head']", ":8: bias: "},
                                                 {"bias = ['key', 'key']", ":8: bias: "},
                                                 {"max_length = 7", ":8: max_length: "},
                                                 {"cache = 7", ":8: cache: "},
                                                 {"bias = ['key']\ncache = 9", ":8: bias: "},
                                                 {"bias = ['batch']\nmax_length = 9", ":8: bias: "},
                                                 {"bias_period = 2", ":8: bias_period: "},
                                                 {"bias = ['batch']\nbias_period = 2", ":9: bias_period: "}};
  for (const auto& item : cases) {
    const std::string config =
        attention_layer("batch = 2\nheads = 6\nhead_size = 32\nlength = 8\n" + item.first);
    EXPECT_THAT(input_error([&] { problems(config); }), HasSubstr(item.second));
  }
}

// ---- Verifying

class PlantedAttention : public OnGpuOrHost {
 protected:
  using enum AttentionFault;

  void SetUp() override {
    OnGpuOrHost::SetUp();
    if (IsSkipped()) return;
    rig_.emplace(rig_environment(), 60);
  }

  /// tests/host_gpu/kernels.cpp has this head size.
  void expect_caught(const std::string& dtype, const std::string& keys,
                     const std::vector<AttentionFault>& faults) {
    const std::string config = attention_layer(fmt::format("dtype = '{}'\nhead_size = 16\n{}", dtype, keys));
    const Description family = problems(config).front().families.front();
    const Assignment values = family.first_values();
    const Workload workload = family.workload(values, family.size, CacheMode::warm);
    const Program program =
        with_planted(family.reference.program(family.variables(values), rig_->info().target));
    const Binary binary = rig_->compile(program);
    rig_->device().load(workload, binary);
    FurtherChecks checks(family);
    checks.prepare(rig_->device());
    EXPECT_THAT(checks.notes(), ::testing::IsEmpty()) << config;

    const auto verdict = [&](AttentionFault fault) -> std::string {
      Plan plan = workload.reference;
      plan.buffers = workload.buffers;
      plan.launches.front().entry = program.entries.back();
      plan.launches.front().args.push_back({.type = DataType::i32, .bits = static_cast<int>(fault)});
      try {
        rig_->device().enter(plan, binary);
        rig_->device().clear();
        checks.run(rig_->device(), plan, binary);
        return "ok";
      } catch (const CandidateFault& failure) {
        return fmt::format("{}: {}", name_of(failure.status()), failure.what());
      }
    };
    EXPECT_EQ(verdict(none), "ok") << config;
    for (const AttentionFault fault : faults)
      EXPECT_THAT(verdict(fault), ::testing::StartsWith("wrong: "))
          << "fault " << static_cast<int>(fault) << "\n"
          << config;
  }

 private:
  static Program with_planted(Program program) {
    Sources sources = *program.sources;
    sources.files["planted_attention.hpp"] = *read_file(source_path("tests/data/planted_attention.hpp"));
    sources.files.at(sources.main) += *read_file(source_path("tests/data/planted_attention.cu"));
    sources.digest += sources.files.at("planted_attention.hpp") + sources.files.at(sources.main);
    program.sources = std::make_shared<const Sources>(sources);
    const std::string& reference = program.entries.front();
    program.entries.push_back("planted_attention" + reference.substr(reference.find('<')));
    return program;
  }

  std::optional<Rig> rig_;
};

INSTANTIATE_TEST_SUITE_P(Gpu, PlantedAttention, ::testing::Values(true));
INSTANTIATE_TEST_SUITE_P(Host, PlantedAttention, ::testing::Values(false));

TEST_P(PlantedAttention, FaultsOfAnEncoderAreCaught) {
  for (const char* dtype : {"bf16", "f32"}) {
    expect_caught(
        dtype,
        "batch = 6\nheads = 4\nkv_heads = 2\nlength = 50\npacked = true\ncausal = true\nmask = true\n"
        "bias = ['head', 'query', 'key']\nbias_period = 2",
        {masks_like_first_item, wants_mask_of_one, sees_next_key, drops_key_block, drops_one_key,
         counts_padding, skips_maximum, divides_by_zero, ignores_period, interleaves_groups});
  }
}

// There are few queries here, and each key has little weight.
TEST_P(PlantedAttention, FaultsAmongManyKeysAreCaught) {
  for (const char* dtype : {"bf16", "f16"}) {
    expect_caught(dtype, "batch = 4\nheads = 4\nlength = 2\nkey_length = 600\ncausal = true",
                  {sees_next_key, aligns_top_left, drops_key_block, drops_one_key, counts_padding,
                   skips_maximum, maximum_from_zero});
  }
}

// ---- On a GPU

TEST_F(GpuSweep, AttentionIsRightOnRandomProblems) {
  sweep("attention", false, random_attention);
}

TEST_F(GpuSweep, HopperAttentionIsRightOnRandomProblems) {
  if (info_.arch != 90) GTEST_SKIP() << "needs a Hopper GPU";
  sweep("attention", true, random_attention);
}

TEST_F(GpuSweep, AttentionBaselineAgreesWithTheReference) {
  for (const std::string keys :
       {"dtype = 'f16'\nlength = 77\npacked = true", "dtype = 'bf16'\nlength = 5\nkey_length = 300"}) {
    const auto item = draw(attention_layer("batch = 3\nheads = 4\nkv_heads = 2\nhead_size = 64\n" + keys),
                           [](const std::string& family) { return family == "portable"; });
    const PluginProblem& layer = *item->problem.layer;
    load(*item, item->problem.families.front().size);
    EXPECT_NO_THROW(
        choose_vendor_algorithms(*device_, {layer.file.string(), layer.baselines.front(), layer.keys, {}}))
        << keys;
  }
}

}  // namespace
}  // namespace tilesmith::test
