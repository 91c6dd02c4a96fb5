#include "tests/support/imports.hpp"
#include "tests/support/seeded_property.hpp"

namespace tilesmith::test {
namespace {

using ::testing::AllOf;

TEST_F(Imports, ForceNeverReplacesAPartOfTheModel) {
  model("float[4, 8] x, float[8, 8] w", "y = MatMul(x, w)", "m.toml");
  const std::string weights = read("m.toml"), graph = read("m.onnx");
  EXPECT_THAT(run_import().err, HasSubstr("m.toml would be overwritten"));
  EXPECT_EQ(read("m.toml"), weights);
  fs::create_symlink("m.onnx", path("link.toml"));
  EXPECT_EQ(tilesmith({"import", path("link.toml"), "--out", path("link.toml"), "--force"}).code, 2);
  EXPECT_EQ(read("link.toml"), graph);
}

TEST_F(Imports, AConvolutionTakesItsBatchNormActivationAndPool) {
  model("float[N,2,9,9] x, float[2,2,1,2] w, float[2] w2",
        "a = Conv(x, w) b = BatchNormalization<epsilon = 3.0>(a, w2, w2, w2, w2) c = Relu(b) "
        "y = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(c)");
  EXPECT_THAT(
      layers({"--batch", "8,1", "--dtype", "HALF", "--weights"}),
      HasSubstr(
          "dtype = \"f16\" layout = \"nhwc\" batch = [1, 8] channels = 2 height = 9 width = 9 filters = 2 "
          "filter_size = [1, 2] bias = true activation = \"relu\" pool = { size = 3, stride = 2, padding = 1 "
          "}"));
  const float scale = 2 / std::sqrt(5.0F);
  using ::testing::FloatEq;
  EXPECT_THAT(weights("Conv.w"), ElementsAre(0.5, 1.5, 1, 2, FloatEq(5 * scale), FloatEq(7 * scale),
                                             FloatEq(6 * scale), FloatEq(8 * scale)));
  EXPECT_THAT(weights("Conv.bias"), ElementsAre(0.5, ::testing::FloatNear(2 - 2 * scale, 1e-6)));
  EXPECT_THAT(layers({"--no-fuse", "pool"}), Not(HasSubstr("pool")));
}

TEST_F(Imports, ALayerCountsItsOccurrencesOnceForAllBatches) {
  model("float[N,2,9,9] x, float[2,2,1,1] w, float[2,2,3,3] w2",
        "a = Conv(x, w) b = Conv(a, w) c = Conv(b, w) y = Conv(c, w2)");
  const std::string text = layers({"--batch", "1,8"});
  EXPECT_THAT(text, HasSubstr("filter_size = 1 occurrences = 3"));
  EXPECT_EQ(text.find("occurrences"), text.rfind("occurrences"));
}

TEST_F(Imports, WindowsAreHonouredOrRefused) {
  const auto conv = [this](const std::string& attributes, const std::string& then = "y = Identity(a)") {
    model("float[1,4,10,7] x, float[4,2,3,2] w",
          fmt::format("a = Conv<group = 2, {}>(x, w) {}", attributes, then));
    return layers();
  };
  EXPECT_THAT(conv("auto_pad = \"SAME_UPPER\", strides = [2, 2]"),
              HasSubstr("stride = 2 padding = [0, 1, 0, 1] groups = 2"));
  EXPECT_THAT(conv("auto_pad = \"SAME_LOWER\", dilations = [2, 1]"),
              HasSubstr("dilation = [2, 1] padding = [2, 2, 1, 0]"));
  EXPECT_THAT(conv("pads = [1, 2, 3, 4]"), HasSubstr("padding = [1, 3, 2, 4]"));
  EXPECT_THAT(conv("strides = [1, 1]",
                   "b = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(a) y = Tanh(b)"),
              HasSubstr("pool = 2 activation = \"tanh\""));
  conv("strides = [1, 1]", "y = MaxPool<kernel_shape = [3, 3], strides = [3, 3], ceil_mode = 1>(a)");
  EXPECT_THAT(fate("MaxPool"), AllOf(HasSubstr("left alone"), HasSubstr("rounds down")));
  model("float[1,4,10] x, float[4,4,3] w", "y = Conv<pads = [1, 1]>(x, w)");
  EXPECT_THAT(layers(), HasSubstr("height = 1 width = 10 filters = 4 filter_size = [1, 3] padding = [0, 1]"));
  model("float[1,4,9,9] x, float[4,4,3,3] computed", "y = Conv(x, computed)");
  EXPECT_THAT(fate("Conv"), HasSubstr("left alone: its weights are computed"));
  EXPECT_EQ(run_import().code, 1);
}

TEST_F(Imports, AnActivationIsKnownHoweverItIsWritten) {
  const auto activation = [this](const std::string& nodes, int opset = 17) {
    model("float[N,8] x, float[8,8] w",
          "a = MatMul(x, w) " + scalar("half", 0.5) + scalar("one", 1) + scalar("zero", 0) + nodes, "",
          opset);
    return run_import().json()["layers"][0].value("activation", "none");
  };
  EXPECT_EQ(activation("s = Sigmoid(a) y = Mul(s, a)"), "silu");
  EXPECT_EQ(activation(scalar("r", 1.414214) +
                       "d = Div(a, r) e = Erf(d) p = Add(one, e) h = Mul(a, half) y = Mul(h, p)"),
            "gelu");
  EXPECT_EQ(activation("y = Gelu<approximate = \"tanh\">(a)", 20), "gelu_tanh");
  EXPECT_EQ(activation("y = Clip(a, zero)"), "relu");
  EXPECT_EQ(activation(scalar("six", 6) + "y = Clip(a, zero, six)"), "relu6");
  EXPECT_EQ(activation("y = Clip(a, zero, one)"), "none");
  EXPECT_EQ(activation("r = Relu(a) y = Add(r, a)"), "none");  // The sum needs what lies before the relu.
}

TEST_F(Imports, LinearLayersJoinIntoAnMlpThatHasNoLastActivation) {
  model("float[N,T,3] x, float[3,2] w, float[2] w1, float[2,4] w2",
        "a = MatMul(x, w) b = Add(w1, a) c = Relu(b) d = MatMul(c, w2) y = Sigmoid(d)");
  EXPECT_THAT(layers({"--batch", "2", "--dim", "T=5", "--weights"}),
              HasSubstr("batch = 10 widths = [3, 2, 4] bias = true activation = \"relu\""));
  EXPECT_THAT(weights("MatMul.w0"), ElementsAre(1, 3, 5, 2, 4, 6));
  EXPECT_THAT(weights("MatMul.b1"), ElementsAre(0, 0, 0, 0));
  Json summary = run_import().json();
  EXPECT_EQ(summary["nodes"][0]["output"], "d");
  EXPECT_THAT(summary["notes"].dump(), HasSubstr("--dim T=SIZE"));
  EXPECT_THAT(fate("Sigmoid"), HasSubstr("left alone: an mlp has no activation"));
  EXPECT_THAT(layers({"--no-fuse", "mlp"}), AllOf(Not(HasSubstr("widths")), HasSubstr("sigmoid")));
  EXPECT_THAT(run_import({"--dim", "t=5"}).err, HasSubstr("did you mean 'T'"));
}

TEST_F(Imports, ProductsKeepTheirTransposesAndBatches) {
  model("float[3,5] x, float[2,3] w, float[2] w1",
        "y = Gemm<transA = 1, transB = 1, alpha = 2.0, beta = 3.0>(x, w, w1)");
  EXPECT_THAT(layers({"--weights"}), HasSubstr("layout = \"tt\" m = 5 n = 2 k = 3 bias = true"));
  EXPECT_THAT(weights("Gemm.b"), ElementsAre(2, 4, 6, 8, 10, 12));
  EXPECT_THAT(weights("Gemm.bias"), ElementsAre(3, 6));
  model("float[N,4,7,8] q, float[N,4,9,8] k", "t = Transpose<perm = [0, 1, 3, 2]>(k) y = MatMul(q, t)");
  EXPECT_THAT(layers({"--batch", "3"}), HasSubstr("layout = \"nt\" m = 7 n = 9 k = 8 batch_count = 12"));
  EXPECT_EQ(fate("Transpose"), "fused: layout");
  model("float[2,8,7] x, float[8,3] w", "t = Transpose<perm = [0, 2, 1]>(x) y = MatMul(t, w)");
  EXPECT_THAT(layers(), HasSubstr("layout = \"nt\" m = 14 n = 3 k = 8"));
  model("float[2,4,7,8] q, float[2,1,8,9] k", "y = MatMul(q, k)");
  EXPECT_THAT(fate("MatMul"), HasSubstr("left alone: it broadcasts"));
}

TEST_F(Imports, ShapesFollowTheArithmeticOfExportersAndLikeLayersMerge) {
  model("float[N,6,4] x, float[24,24] w",
        "s = Shape(x) i = Constant<value = int64[1] {0}>() n = Gather(s, i) rest = Constant<value = int64[1] "
        "{-1}>() "
        "to = Concat<axis = 0>(n, rest) flat = Reshape(x, to) a = MatMul(flat, w) b = MatMul(flat, w) y = "
        "Add(a, b)");
  EXPECT_THAT(layers({"--batch", "5,7"}), HasSubstr("m = [5, 7] n = 24 k = 24"));
  EXPECT_EQ(run_import().json()["layers"].size(), 1);
  model("float[2,6,4] x, float[6,3] w",
        "axes = Constant<value = int64[1] {2}>() m = ReduceMean<keepdims = 0>(x, axes) y = MatMul(m, w)", "",
        18);
  EXPECT_THAT(layers({"--batch", "32"}), HasSubstr("m = 32 n = 3 k = 6"));
}

TEST_F(Imports, ShapesSurviveExplicitPadsAndPoolsThatRoundUp) {
  const auto list = [](const char* name, const std::string& values) {
    return fmt::format("{} = Constant<value = int64[{}] {{{}}}>() ", name,
                       1 + std::ranges::count(values, ','), values);
  };
  model("float[1,1,5,5] x, float[1,1,1,1] w",
        list("given", "1, 2, 3, 4, 0, 0, 0, 0") + list("pairs", "-1, 2") + list("last", "-1") +
            list("end", "-99") + list("rows", "0") +
            "a = Reshape(given, pairs) b = Slice(a, last, end, rows, last) c = Transpose<perm = [1, 0]>(b) "
            "pads = Reshape(c, last) p = Pad(x, pads) y = Conv(p, w)");
  EXPECT_THAT(layers(), HasSubstr("height = 12 width = 8"));
  model("float[1,1,5,5] x, float[1,1,1,1] w",
        "p = MaxPool<kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>(x) y = "
        "Conv(p, w)");
  EXPECT_THAT(layers(), HasSubstr("height = 3 width = 3"));
}

TEST_F(Imports, EachBatchGetsTheSameFusionOrANote) {
  model("float[N,8,7] x, float[8,3] w, float[3,2] w1",
        "t = Transpose<perm = [0, 2, 1]>(x) a = MatMul(t, w) r = Relu(a) y = MatMul(r, w1)");
  EXPECT_THAT(layers({"--batch", "1,32", "--weights"}), HasSubstr("batch = [7, 224] widths = [8, 3, 2]"));
  fs::remove(path("m.toml"));
  EXPECT_THAT(tilesmith({"import", path("m.onnx"), "--out", path("m.toml"), "--weights"}).err,
              HasSubstr("m-weights exists"));
  model("float[N,8,7] x, float[3,8] w", "y = MatMul(w, x)");
  EXPECT_THAT(run_import({"--batch", "1,8"}).json()["notes"].dump(),
              HasSubstr("'y' is left alone at batch 8"));
  model("float[4,16] x, float[4,16] z", "y = Gemm<transB = 1>(x, z)");
  EXPECT_THAT(run_import({"--batch", "4,8"}).json()["notes"].dump(),
              HasSubstr("not clear how this would grow"));
}

TEST_F(Imports, ExternalWeightsAreReadOnlyWhenTheyAreWanted) {
  model("float[N,2] x, float[2,2] w, float[2] w1", "y = Gemm(x, w, w1)", "m.data");
  layers({"--weights"});
  EXPECT_THAT(weights("Gemm.bias"), ElementsAre(1, 2));
  fs::resize_file(path("m.data"), 20);
  EXPECT_THAT(run_import({"--weights"}).err, HasSubstr("m.data, which is cut short"));
  fs::remove(path("m.data"));
  EXPECT_THAT(run_import({"--weights"}).err, HasSubstr("m.data, which is missing"));
  EXPECT_EQ(run_import().code, 0);
}

TEST_F(Imports, TuningTakesTheWeightsAndAllowsForTheirSize) {
  model("float[N,64] x, float[64,2] w", "y = MatMul(x, w)");
  const auto workload = [this](const std::vector<std::string>& flags) {
    run_import(flags);
    const Description family = problems(read("m.toml")).front().families.front();
    return family.workload(family.first_values(), 1, CacheMode::cold);
  };
  const Workload random = workload({}), real = workload({"--weights"});
  EXPECT_THAT(real.inputs.at("b").path, HasSubstr("MatMul.b.npy"));
  // The larger row is 2, 4, ... 128, with an RMS of 74.8. Random weights have one of sqrt(3 / 64).
  EXPECT_NEAR(real.tolerances.at("c").atol / random.tolerances.at("c").atol, 74.766 / std::sqrt(3.0 / 64),
              0.1);

  ASSERT_EQ(tilesmith({"tune", path("m.toml"), "--out", path("run"), "--max-trials", "1"}).code, 0);
  EXPECT_EQ(tilesmith({"check", path("run/best.toml")}).code, 0);
  std::string config = read("m.toml");
  EXPECT_THAT(input_error([&] { problems(config.replace(config.find("{ b ="), 5, "{ c =")); }),
              HasSubstr("unknown key"));
}

TEST_F(Imports, AMergedLayerIsVerifiedWithTheWeightsOfEachNode) {
  model("float[N,8] x, float[8,8] w, float[8,8] w1", "a = MatMul(x, w) y = MatMul(x, w1)");
  layers({"--weights", "--batch", "1,2"});
  const Problem merged = problems(read("m.toml")).front();
  EXPECT_THAT(merged.families.front().inputs.at("b").path, HasSubstr("MatMul.b.npy"));
  ASSERT_EQ(merged.further_files.size(), 1);
  EXPECT_THAT(merged.further_files[0].inputs.at("b").path, HasSubstr("MatMul-2.b.npy"));

  std::string config = read("m.toml");
  ASSERT_EQ(tune(config, {"--max-trials", "1"}).code, 0);
  EXPECT_EQ(tilesmith({"check", path("run/best.toml")}).code, 0);
  write("m-weights/fatal.npy", format_npy({8, 8}, std::vector<float>(64, 0.5)));
  const Outcome wrong = tune(config.replace(config.find("MatMul-2.b"), 10, "fatal"), {"--max-trials", "1"});
  EXPECT_TRUE(wrong.problem()["best"].is_null());
  EXPECT_THAT(wrong.problem()["failure_examples"].dump(), HasSubstr("with table 2 of `files`"));
  EXPECT_EQ(tune(read("m.toml"), {"--max-trials", "1"}).code, 0) << "that verdict must go with its file";

  write("m-weights/fatal.npy", format_npy({8, 8}, std::vector<float>(64, NAN)));
  EXPECT_THAT(input_error([&] { problems(config); }), HasSubstr("hold a NaN"));
}

TEST_F(Imports, ABadFileIsRefusedAndAnEarlierConfigStays) {
  model("float[N,1,5,5] x, float[1,1,2,2] w",
        "a = Conv<strides = [1, 1]>(x, w) b = Relu(a) f = Flatten(b) t = Transpose(f) y = MatMul(f, t)");
  const std::string whole = read("m.onnx"), config = (layers(), read("m.toml"));
  EXPECT_EQ(tilesmith({"import", path("m.onnx"), "--out", path("m.toml")}).code, 2);
  for (const std::string& bytes : {std::string(), std::string("<html>Not found</html>"),
                                   whole.substr(0, whole.size() / 2), whole.substr(0, whole.size() - 6)}) {
    write("m.onnx", bytes);
    const Outcome outcome = run_import();
    EXPECT_EQ(outcome.code, 2);
    EXPECT_THAT(outcome.err, HasSubstr("m.onnx: this is not an ONNX model, or it is cut short"));
  }
  EXPECT_EQ(read("m.toml"), config);
  check_seeded_property(100, [&] {
    std::string bytes = whole;
    bytes[*rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, bytes.size()))] =
        static_cast<char>(*rc::gen::inRange(0, 128));
    write("m.onnx", bytes);
    RC_ASSERT(run_import({"--weights"}).code <= 2);
  });
}

TEST_F(Imports, AChangeOfLayoutIsNoted) {
  model("float[1, 2, 9, 9] x, float[2, 2, 3, 3] w", "y = Conv(x, w)");
  EXPECT_THAT(run_import({"--dtype", "f16"}).json()["notes"].dump(), HasSubstr("the model is nchw"));
  EXPECT_THAT(run_import().json()["notes"].dump(), Not(HasSubstr("the model is nchw")));
}

}  // namespace
}  // namespace tilesmith::test
