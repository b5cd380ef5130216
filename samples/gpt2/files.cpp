#include "files.hpp"

#include <fstream>
#include <sstream>

#include <nlohmann/json.hpp>

#include <ruda/store/store.hpp>

namespace gpt2 {
namespace {

/// Gives `read` the file's contents, and names the file in any error.
template <class Read>
auto from_json(const std::filesystem::path& file, const Read& read) try {
  return read(nlohmann::json::parse(read_text(file)));
} catch (const nlohmann::json::exception& error) {
  throw std::runtime_error(file.string() + ": " + error.what());
}

/// The model's tensors as the files have them. Their matrices are `[inputs, outputs]`, so those are transposed views.
NamedTensors as_published(const Model& model) {
  const std::map<std::string, std::string> names{{"self_attn.in_proj_", "attn.c_attn."},
                                                 {"self_attn.out_proj", "attn.c_proj"},
                                                 {"linear1", "mlp.c_fc"},
                                                 {"linear2", "mlp.c_proj"},
                                                 {"norm", "ln_"}};
  NamedTensors tensors = nn::state(model);
  for (auto& [name, tensor] : tensors) {
    if (name.starts_with("h.") && tensor.rank() == 2) tensor = tensor.detach().transpose();
    for (const auto& [ours, theirs] : names) {
      if (const usize at = name.find(ours); at != std::string::npos) name.replace(at, ours.size(), theirs);
    }
  }
  return tensors;
}

}  // namespace

std::string read_text(const std::filesystem::path& file) {
  const std::ifstream stream(file, std::ios::binary);
  if (!stream || std::filesystem::is_directory(file)) throw std::runtime_error("cannot read " + file.string());
  return (std::ostringstream() << stream.rdbuf()).str();
}

Config read_config(const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / "config.json";
  return from_json(file, [&](const nlohmann::json& json) {
    const nlohmann::json fixed{{"activation_function", "gelu_new"},
                               {"scale_attn_weights", true},
                               {"scale_attn_by_inverse_layer_idx", false},
                               {"tie_word_embeddings", true}};
    for (const auto& [key, value] : fixed.items()) {
      if (json.value(key, value) != value)
        throw std::runtime_error(file.string() + ": " + key + " must be " + value.dump());
    }
    const auto size = [&](const std::string& key) {
      if (!json.at(key).is_number_unsigned() || json.at(key) == 0)
        throw std::runtime_error(file.string() + ": " + key + " must be a positive integer");
      return json.at(key).get<usize>();
    };
    return Config{size("vocab_size"), size("n_positions"), size("n_embd"),
                  size("n_layer"),    size("n_head"),      json.value("layer_norm_epsilon", 1e-5)};
  });
}

Tokeniser read_tokeniser(const std::filesystem::path& folder) {
  return from_json(folder / "vocab.json", [&](const nlohmann::json& json) {
    return Tokeniser(json.get<std::unordered_map<std::string, Tokeniser::Token>>(), read_text(folder / "merges.txt"));
  });
}

void load_weights(const std::filesystem::path& folder, const Model& model) {
  // Some files have a prefix, the causal masks, or a copy of the table of tokens.
  const auto rename = [](const std::string& name) -> std::string {
    constexpr std::string_view prefix = "transformer.";
    if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") || name == "lm_head.weight") return "";
    return name.starts_with(prefix) ? name.substr(prefix.size()) : name;
  };
  store::load(folder, as_published(model), {.rename = rename});
}

void save(const std::filesystem::path& folder, const Model& model, const std::filesystem::path& origin) {
  store::save(folder / "model.safetensors", as_published(model), {{"format", "pt"}});
  if (std::filesystem::equivalent(folder, origin)) return;
  for (const char* name : {"config.json", "vocab.json", "merges.txt"})
    std::filesystem::copy_file(origin / name, folder / name, std::filesystem::copy_options::overwrite_existing);
}

}  // namespace gpt2
