#include "core/base/lists.hpp"
#include "core/config/arena.hpp"
#include "core/config/layer.hpp"
#include "core/runtime/safetensors.hpp"
#include "tests/support/seeded_property.hpp"
#include "tests/support/small_network.hpp"

namespace tilesmith::test {
namespace {

using tilesmith_export::BadWeights;
using tilesmith_export::Safetensors;

class NetworkConfig : public Sandbox {
 protected:
  NetworkConfig() { write("net.safetensors", small_network::file_of(small_network::weights())); }

  static std::string config() {
    return small_network::layers("2, 6") + small_network::kNetwork + "batch = [1, 3]\nfused = [" +
           small_network::fused("first") + "]\n";
  }

  /// With the last `old_text` replaced.
  std::string error_with(const std::string& old_text, const std::string& new_text) const {
    std::string text = config();
    text.replace(text.rfind(old_text), old_text.size(), new_text);
    return input_error([&] { problems(text); });
  }

  std::string error_with_file(const std::string& bytes) const {
    write("net.safetensors", bytes);
    return input_error([&] { problems(config()); });
  }
};

TEST_F(NetworkConfig, EachBatchIsAProblemThatKnowsItsLayers) {
  const std::vector<Problem> all = problems(config() + "shapes = { x = [2, 8] }");
  ASSERT_EQ(all.size(), 8);
  EXPECT_EQ(all.back().name, "net/batch=3");
  EXPECT_THAT(transformed(all.back().parts, &Problem::name), ElementsAre("mix/n=6", "join/n=6", "both/n=6"));
  EXPECT_TRUE(all.front().is_in_network);
  const NetworkProblem& network = *all.back().network;
  EXPECT_THAT(transformed(network.ports(), &Buffer::shape), ElementsAre(ElementsAre(2, 8), ElementsAre(16)));
  EXPECT_THAT(transformed(network.weights, &Buffer::name), ElementsAre("first.w", "second.w", "y.w"));
  EXPECT_THAT(network.running_order({4}), ElementsAre(4, 2, 3));
  EXPECT_EQ(plan_arena(network, network.running_order({})).bytes, 512);
}

TEST_F(NetworkConfig, EachMistakeWithALengthOrACacheIsNamed) {
  const std::string decoder = R"toml(
[[layer]]
name = "attend"
plugin = "attention"
batch = 2
heads = 1
head_size = 8
length = 1
packed = true
cache = 32

[[network]]
name = "decoder"
batch = 2
inputs = ["qkv", "past"]
cache = ["k", "v"]
outputs = ["y"]
steps = [{ layer = "attend", inputs = { qkv = "qkv", past = "past" }, outputs = { y = "y", k_cache = "k", v_cache = "v" } }]
)toml";
  const std::string whole = small_network::with_length() + decoder;
  const std::vector<Problem> all = problems(whole);
  EXPECT_THAT(transformed(all.back().network->ports(), &Buffer::role),
              ElementsAre(Role::in, Role::in, Role::inout, Role::inout, Role::out));
  EXPECT_THAT(transformed(all.end()[-2].parts, &Problem::name),
              ElementsAre("join/n=2", "mix/n=18", "along/tokens=9"));
  const std::vector<std::array<std::string, 3>> cases{
      {"max_length = 20\nany", "any", "a second dynamic size needs a limit"},
      {R"(["n", "tokens"])", R"(["n", "tokens", "n"])", "at most two sizes can be dynamic"},
      {R"(["n", "tokens"])", R"(["n", "n"])", "this size is named twice"},
      {"entry = \"sum_along<99>\"\np", "entry = 'sum_along<{tokens}>'\np", "cannot be compiled in"},
      {R"("tokens", 8] })", R"("tokens + 1", 8] })", "is not one token after another"},
      {"max_length = 20\nweights", "max_length = 21\nweights", "a `max_length` of at most 20"},
      {"max_length = 20\nweights", "weights", "go together"},
      {"\nlength = [4, 9]", "\nlength = 1", "runs 'along' at n = 2 and tokens = 1"},
      {R"(per_token = true, inputs = { x = "u" })", "size = 4, inputs = { x = 'u' }",
       "'u' grows with the length in 'along', but not in 'mix'"},
      {R"("along", inputs)", "'along', per_token = true, inputs", "takes the length itself"},
      {R"(["length", 2, 4])", "[4, 2, 4]", R"(must begin with "length")"},
      {R"(cache = ["k", "v"])", "cache = ['k']", "list 'v' in the network's `cache`"},
      {R"(cache = ["k", "v"])", "cache = ['k', 'v']\nstate = ['s']", "has no items"}};
  for (const auto& [old_text, new_text, message] : cases) {
    std::string text = whole;
    text.replace(text.rfind(old_text), old_text.size(), new_text);
    EXPECT_THAT(input_error([&] { problems(text); }), HasSubstr(message));
  }
}

TEST_F(NetworkConfig, EachMistakeIsNamed) {
  const std::vector<std::array<std::string, 3>> cases{
      {"layer = \"join\"", "layer = 'joint'", "there is no layer 'joint'; did you mean 'join'?"},
      {"x = \"v\"", "x = 'y'", "'y' is no input, and no earlier step writes it"},
      {"output = \"v\"", "output = 't'", "each tensor is written once"},
      {"output = \"y\"", "output = 'z', weights = 'y'", "no step writes 'y'"},
      {"inputs = [\"x\"]", "inputs = ['x', 'z']", "no step reads 'z'"},
      {"outputs = [\"y\"]", "outputs = ['y', 'x']", "'x' is already an input or an output"},
      {", b = \"x\"", "", "'b' is missing"},
      {", output = \"u\"", "", "'output' is missing"},
      {"batch = [1, 3]", "batch = [1, 4]", "at batch 4, this step runs 'mix' at n = 8"},
      {"batch = [1, 3]", "batch = 0", "batch"},
      {"\"join\", size = 2", "'join', size = 6",
       "'join' takes 48 elements of f32 for each item as its 'a', but 't' has 16 elements of f32 in 'mix'"},
      {"name = 'a', type = 'f32'", "name = 'a', type = 'i32'", "takes 16 elements of i32"},
      {"name = 'a', type = 'f32', shape = ['n', 8]", "name = 'a', type = 'f32', shape = [8, 'n']",
       "not one item after another"},
      {", weights = true", "", "its input 'w' does not grow with `n`; give it `weights = true`"},
      {"output = \"u\"", "output = 'u', weights = 'u'", "'join' has no weights"},
      {"\"second.w\"", "'secnd.w'", "has no tensor 'secnd.w'; did you mean 'second.w'?"},
      {"\"net.safetensors\"", "'none.safetensors'", "none.safetensors: cannot read the weights"},
      {"name = \"net\"", "name = 'mix'", "there is already a layer named 'mix'"},
      {"fused =", "shapes = { y = [3, 16] }\nfused =",
       "this shape has 48 elements, but the steps give one item 16"},
      {"['t', 'u']", "['t', 'w']", "no step has 'w' as its first output"},
      {"['t', 'u']", "['t', 'u', 'v']", "the step of 'y' reads 'v', but this fused step does not write it"},
      {"['t', 'u']", "['t', 'u', 'y']", "'y' is an output of the network, but this fused step does not"},
      {"['t', 'u']", "['t']", "no step in `replaces` writes 'u'"},
      {"b = 'x'", "b = 't'", "'t' is not among the inputs of the steps in `replaces`"},
      {"output = 'u', weights = 'first', replaces = ['t', 'u']",
       "output = 't', weights = 'first', replaces = ['t', 'v']", "writes it only later"}};
  for (const auto& [old_text, new_text, message] : cases)
    EXPECT_THAT(error_with(old_text, new_text),
                ::testing::AllOf(HasSubstr("config.toml:"), HasSubstr(message)));
}

TEST_F(NetworkConfig, EachMistakeWithStateIsNamed) {
  const std::string fused =
      "fused = [{ layer = 'gather', inputs = { x = 's' }, output = 'total', replaces = ";
  const std::vector<std::array<std::string, 3>> cases{
      {"steps =", "batch = 2\nsteps =", "a network with `state` has no batch"},
      {R"("total"])", "'total', 'idle']", "no step writes 'idle'"},
      {R"(, "total"])", "]", "'gather' changes its 's' in place; list 'total' in the network's `state`"},
      {R"(output = "y")", "output = 's'", "each tensor is written once"},
      {R"(output = "s")", "output = 'x'", "each tensor is written once"},
      {R"(layer = "gather")", "layer = 'gather', size = 2", "'gather' has no dynamic size"},
      {"steps =", fused + "['s', 'y'] }]\nsteps =", "these steps must follow one another"},
      {"steps =", fused + "['s', 'total'] }]\nsteps =", "'s' is state of the network, but this fused step"},
      {"[[network]]", "[pipeline]\nlayers = ['net']\n[[network]]", "it has `state`"}};
  for (const auto& [old_text, new_text, message] : cases) {
    std::string text = small_network::with_state();
    text.replace(text.rfind(old_text), old_text.size(), new_text);
    EXPECT_THAT(input_error([&] { problems(text); }), HasSubstr(message));
  }
}

TEST_F(NetworkConfig, ALayerUpdatesInPlaceOnlyWhatItReadsElementwise) {
  const auto error_of = [&](const std::string& keys, const std::string& inputs) {
    return input_error([&] {
      problems("[[layer]]\nname = 'k'\n" + keys +
               "\n[[network]]\nname = 'net'\ninputs = ['x']\nstate = ['w']\noutputs = []\n"
               "steps = [{ layer = 'k', output = 'w', inputs = { " +
               inputs + " } }]");
    });
  };
  const std::string gemm = "plugin = 'gemm'\nm = 8\nn = 8\nk = 8\nresidual = true";
  const std::string sum =
      "plugin = 'pointwise'\nbatch = 1\nshape = [8, 8]\nexpression = 'a + b'\n"
      "inputs = [{ name = 'a' }, { name = 'b', shape = [8, 8], strides = [1, 8] }]";
  for (const std::string& refused :
       {error_of(gemm, "a = 'w', b = 'x', residual = 'x'"), error_of(sum, "a = 'x', b = 'w'")})
    EXPECT_THAT(refused, HasSubstr("while it still reads it"));
  for (const std::string& taken :
       {error_of(gemm, "a = 'x', b = 'x', residual = 'w'"), error_of(sum, "a = 'w', b = 'x'")})
    EXPECT_EQ(taken, "no error");
}

TEST_F(NetworkConfig, WeightsOfAnotherTypeSizeOrLengthAreRefused) {
  std::vector<NamedTensor> tensors = small_network::weights();
  const std::string whole = small_network::file_of(tensors);
  EXPECT_THAT(error_with_file(whole.substr(0, whole.size() - 1)), HasSubstr("it is cut short"));
  EXPECT_THAT(error_with_file("PK\3\4 a zip file"), HasSubstr("no safetensors file"));
  tensors[1].type = DataType::i32;
  EXPECT_THAT(error_with_file(small_network::file_of(tensors)),
              HasSubstr("'second.w' is I32[8, 8], but 'mix' takes F32[8, 8] as its 'w'"));
  tensors[1] = {"second.w", DataType::f32, {4, 8}, std::string(128, '\0')};
  EXPECT_THAT(error_with_file(small_network::file_of(tensors)), HasSubstr("'second.w' is F32[4, 8]"));
  tensors[1] = {"second.w", DataType::f32, {64}, std::string(256, '\0')};
  EXPECT_EQ(error_with_file(small_network::file_of(tensors)), "no error");
}

constexpr const char* kConvolution = R"toml(
[[layer]]
name = "conv"
plugin = "conv2d"
dtype = "f16"
layout = "nhwc"
batch = 1
channels = 8
height = 4
width = 4
filters = 16
filter_size = 3
bias = false
)toml";

TEST_F(NetworkConfig, AFilterInAnotherLayoutIsRefused) {
  write("w.safetensors",
        small_network::file_of({{"y.w", DataType::f16, {16, 8, 3, 3}, std::string(2304, '\0')}}));
  const std::string network =
      "[network]\nname = 'n'\nweights = 'w.safetensors'\ninputs = 'x'\noutputs = 'y'\n"
      "steps = [{ layer = 'conv', inputs = { x = 'x' }, output = 'y' }]";
  EXPECT_THAT(input_error([&] { problems(kConvolution + network); }),
              HasSubstr("is F16[16, 8, 3, 3], but 'conv' takes F16[16, 3, 3, 8]"));
}

TEST_F(NetworkConfig, ALayerOfAPluginHasAReferenceInF32) {
  const std::optional<Description> wide =
      LayerReader(typical_device()).read_in_f32(problems(kConvolution).front());
  ASSERT_TRUE(wide);
  EXPECT_THAT(transformed(wide->shared_buffers(), &Buffer::type), ::testing::Each(DataType::f32));
}

// ---- The weights file

class WeightsFile : public Sandbox {
 protected:
  std::string failure_of(const std::string& bytes) const try {
    Safetensors file(write("w", bytes));
    for (const auto& [name, tensor] : file.tensors()) file.read(name);
    return "";
  } catch (const BadWeights& error) {
    return error.what();
  }

  static std::string with_header(const std::string& header, std::size_t data_bytes) {
    const std::uint64_t length = header.size();
    return std::string(reinterpret_cast<const char*>(&length), 8) + header + std::string(data_bytes, 'd');
  }
};

TEST_F(WeightsFile, WhatIsWrittenIsReadAndDamageIsNoticed) {
  const std::vector<std::string> pieces{"a", ".", "\"", "\\", "\n", "\1", "é", "😀", "{", " "};
  check_seeded_property(100, [&] {
    std::vector<NamedTensor> tensors(*rc::gen::inRange(0, 5));
    for (NamedTensor& tensor : tensors) {
      tensor.name = std::to_string(&tensor - tensors.data());
      for (int i = *rc::gen::inRange(0, 4); i > 0; --i) tensor.name += *rc::gen::elementOf(pieces);
      tensor.type = *from_name<DataType>(*rc::gen::elementOf(all_names<DataType>()));
      tensor.shape = *rc::gen::container<std::vector<std::int64_t>>(*rc::gen::inRange(0, 4),
                                                                    rc::gen::inRange<std::int64_t>(0, 6));
      const Buffer buffer{.type = tensor.type, .shape = tensor.shape};
      tensor.bytes = *rc::gen::container<std::string>(buffer.bytes(), rc::gen::arbitrary<char>());
    }
    std::string bytes = small_network::file_of(tensors);
    Safetensors file(write("w", bytes));
    RC_ASSERT(file.tensors().size() == tensors.size());
    for (const NamedTensor& tensor : tensors) {
      RC_ASSERT(file.read(tensor.name) == tensor.bytes);
      RC_ASSERT(file.at(tensor.name).shape == tensor.shape);
      RC_ASSERT(file.at(tensor.name).type == safetensors_type(tensor.type));
    }
    const auto place = *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, bytes.size()));
    RC_ASSERT(failure_of(bytes.substr(0, place)).find("cut short") != std::string::npos);
    RC_ASSERT(!failure_of(bytes + "x").empty());
    // A changed byte may give another valid file, but no tensor that cannot be read.
    bytes[place] = *rc::gen::arbitrary<char>();
    RC_ASSERT(failure_of(bytes).find("to its end") == std::string::npos);
  });
}

TEST_F(WeightsFile, OtherWritersAreUnderstoodAndLiesAreNot) {
  Safetensors file(write("w", with_header(R"( { "__metadata__": {"format": "pt"}, "\u00e9\ud83d\ude00\/":
      { "shape": [ 2 ], "data_offsets": [ 0, 4 ], "dtype": "BF16" } } )",
                                          4)));
  EXPECT_EQ(file.read("é😀/"), "dddd");
  const auto tensor = [](const char* name, const char* shape, const char* offsets) {
    return fmt::format(R"("{}":{{"dtype":"F32","shape":[{}],"data_offsets":[{}]}})", name, shape, offsets);
  };
  const std::string a = "{" + tensor("a", "1", "0,4") + ",";
  EXPECT_THAT(failure_of(with_header(a + tensor("a", "1", "4,8") + "}", 8)),
              HasSubstr("two tensors named 'a'"));
  EXPECT_THAT(failure_of(with_header(a + tensor("b", "1", "0,4") + "}", 4)), HasSubstr("overlap"));
  EXPECT_THAT(failure_of(with_header(a + tensor("b", "4611686018427387905", "4,8") + "}", 8)),
              HasSubstr("but has 4 bytes"));
  EXPECT_THAT(failure_of(with_header(a + tensor("b", "-1", "4,8") + "}", 8)), HasSubstr("header goes wrong"));
}

// ---- The arena

TEST(ArenaPlan, TensorsInUseAtOnceLieApartInLittleRoom) {
  check_seeded_property(300, [] {
    std::vector<Lifetime> tensors(*rc::gen::inRange(1, 40));
    std::map<std::size_t, std::size_t> in_use;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      tensors[i] = {*rc::gen::inRange<std::size_t>(0, 100'000), i, i + *rc::gen::inRange<std::size_t>(0, 8)};
      for (std::size_t time = i; time <= tensors[i].last; ++time) in_use[time] += tensors[i].bytes + 255;
    }
    const Arena arena = plan_arena(tensors);
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const std::size_t start = arena.offsets[i], end = start + tensors[i].bytes;
      RC_ASSERT(start % 256 == 0U);
      RC_ASSERT(end <= arena.bytes);
      for (std::size_t j = 0; j < i; ++j) {
        if (tensors[j].last >= i)
          RC_ASSERT(std::max(start, arena.offsets[j]) >= std::min(end, arena.offsets[j] + tensors[j].bytes));
      }
    }
    RC_ASSERT(arena.bytes <=
              2 * std::ranges::max(transformed(in_use, [](const auto& use) { return use.second; })));
  });
}

TEST(ArenaPlan, AChainTakesTwoTensors) {
  std::vector<Lifetime> chain;
  for (std::size_t step = 0; step < 50; ++step) chain.push_back({1024, step, step + 1});
  EXPECT_EQ(plan_arena(chain).bytes, 2048);
}

}  // namespace
}  // namespace tilesmith::test
