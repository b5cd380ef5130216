#include <filesystem>

#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/format.hpp"
#include "support/paths.hpp"
#include "support/process.hpp"
#include "support/skip.hpp"

namespace ruda::test {
namespace {

using Words = std::vector<std::string>;

/// A folder in which the samples run. Its GPT-2 is tiny, and has no weights yet.
class Workshop {
 public:
  explicit Workshop(std::string device) : device_(std::move(device)) {
    // A byte's token is its value, and the others follow.
    std::string vocabulary = R"({"he": 256, "the": 257, "\u0120the": 258, "'s": 259, "e\u00c3": 260, "e1": 261,
                                 "\u0120\u0120": 262, "<|endoftext|>": 263)";
    for (int byte = 0, unused = 256; byte < 256; ++byte) {
      const bool is_visible = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
      vocabulary += detail::format(R"(, "\u{:04x}": {})", is_visible ? byte : unused++, byte);
    }
    write_file(folder / "vocab.json", vocabulary + "}");
    write_file(folder / "merges.txt", "#version: 0.2\nh e\nt he\nĠ the\n' s\ne Ã\ne 1\nĠ Ġ\n");
    write_file(folder / "config.json", R"({"model_type": "gpt2", "vocab_size": 264, "n_positions": 32, "n_embd": 16,
                                           "n_layer": 2, "n_head": 2, "bos_token_id": 263, "eos_token_id": 263})");
    std::string text;
    for (int i = 0; i < 40; ++i) text += "in the dark.";
    write_file(folder / "text", text);
  }

  RunResult attempt(const Words& words) const {
    return run(words, {.environment = {{"RUDA_DEVICE", device_}}, .directory = folder.path()});
  }

  RunResult sample(const std::string& name, Words words) const {
    words.insert(words.begin(), binary_folder() / ("sample_" + name));
    return attempt(words);
  }

  /// The output after the line that names the device.
  std::string output(const std::string& name, const Words& words) const {
    const RunResult result = sample(name, words);
    INFO(result.describe());
    REQUIRE(result.ok());
    return result.out.substr(result.out.find('\n') + 1);
  }

  TempFolder folder;

 private:
  std::string device_;
};

f64 number_after(const std::string& text, const std::string& label) {
  const usize at = text.find(label);
  REQUIRE(at != std::string::npos);
  return std::stod(text.substr(at + label.size()));
}

TEST_CASE("GPT-2 learns a text, resumes, and generates it", "[samples][training]") {
  const Workshop shop(each_device().device().id);
  Words train{".", "text", "--from-scratch", "--steps", "40", "--batch", "2", "--length", "9", "--rate", "0.015"};
  train.insert(train.end(), {"--checkpoint", "state", "--checkpoint-every", "38", "--save", "new"});
  const std::string whole = shop.output("gpt2_train", train);
  CHECK_THAT(whole, (Mentions{"360 tokens", "tokens/s", "left"}));
  CHECK(number_after(whole, "step 1/40  loss") == Approx(std::log(264)).margin(0.2));
  const std::string resumed = shop.output("gpt2_train", train);
  CHECK_THAT(resumed, !Mentions{"step 38/"});
  CHECK(number_after(resumed, "40/40  loss") == Approx(number_after(whole, "40/40  loss")).margin(1e-5));

  const auto continued = [&](Words options) {
    options.insert(options.begin(), {"new", "in the", "--tokens", "7"});
    return shop.output("gpt2_generate", options);
  };
  CHECK(continued({}) == "in the dark.i\n");
  // At this temperature all tokens are nearly alike, so only the limits keep it to the text.
  CHECK(continued({"--temperature", "1000", "--top-k", "1"}) == "in the dark.i\n");
  CHECK(continued({"--temperature", "1000", "--top-p", "0.001"}) == "in the dark.i\n");
  CHECK(continued({"--temperature", "1000"}) != "in the dark.i\n");

  const std::string tokens =
      shop.output("gpt2_generate", {"new", "the's    theée1<|endoftext|>\xff", "--tokens", "1", "--show-tokens"});
  CHECK_THAT(tokens, Catch::StartsWith("257 259 262 32 258 195 169 101 49 263 255 "));
}

TEST_CASE("the GPT-2 samples say what is wrong", "[samples][training]") {
  const Workshop shop("cpu");
  const auto error = [&](const std::string& name, const Words& words) {
    const RunResult result = shop.sample("gpt2_" + name, words);
    CHECK(result.status == 1);
    return result.err;
  };
  CHECK_THAT(error("generate", {"nowhere", "a"}), Mentions{"nowhere/config.json"});
  CHECK_THAT(error("generate", {".", "a", "--tokens", "33"}), Mentions{"32 positions"});
  CHECK_THAT(error("generate", {".", "a", "--top-k", "0"}), (Mentions{"--top-k cannot be 0", "usage"}));
  CHECK_THAT(error("generate", {".", "a", "--tokens", "1"}), Mentions{"safetensors"});
  CHECK_THAT(error("train", {".", "text", "--batch", "100"}), Mentions{"too few"});
  write_file(shop.folder / "merges.txt", "h e\r\nx y\r\n");
  CHECK_THAT(error("train", {".", "text"}), Mentions{"merges.txt, line 2"});
  write_file(shop.folder / "config.json", R"({"activation_function": "relu"})");
  CHECK_THAT(error("train", {".", "text"}), (Mentions{"config.json", "gelu_new"}));
}

TEST_CASE("the convolutional net learns pictures, and is the same when reloaded", "[samples][training]") {
  using namespace std::string_literals;
  const Workshop shop(each_device().device().id);
  // Eight pictures of 4 by 4, whose label is their one bright row.
  std::string images = "\0\0\x08\x03\0\0\0\x08\0\0\0\x04\0\0\0\x04"s;
  std::string labels = "\0\0\x08\x01\0\0\0\x08"s;
  for (int i = 0; i < 8; ++i) {
    for (int row = 0; row < 4; ++row) images.append(4, row == i % 4 ? '\xf0' : '\x10');
    labels += static_cast<char>(i % 4);
  }
  for (const std::string part : {"train", "t10k"}) {
    write_file(shop.folder / (part + "-images-idx3-ubyte.gz"), images);
    write_file(shop.folder / (part + "-labels-idx1-ubyte.gz"), labels);
  }
  CHECK_THAT(shop.output("fashion_mnist", {"--data", ".", "--batch", "8", "--epochs", "20"}),
             (Mentions{"step 20/20", "test accuracy 100%", "has the same"}));
}

TEST_CASE("GPT-2's greedy tokens and losses are those of transformers", "[.pytorch][training]") {
  const Workshop shop(each_device().device().id);
  if (!find_tool("python3") || !shop.attempt({"python3", "-c", "import torch, transformers"}).ok())
    return skip("python3 cannot import transformers");
  const RunResult result =
      shop.attempt({"python3", source_root() / "tests/samples/programs/compare_gpt2.py", binary_folder(), ".", "text"});
  INFO(result.describe());
  CHECK(result.ok());
}

}  // namespace
}  // namespace ruda::test
