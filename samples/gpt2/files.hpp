#pragma once

#include <filesystem>

#include "model.hpp"
#include "tokeniser.hpp"

// A folder in the form of openai-community/gpt2: config.json, vocab.json, merges.txt and model.safetensors.
namespace gpt2 {

std::string read_text(const std::filesystem::path& file);

Config read_config(const std::filesystem::path& folder);
Tokeniser read_tokeniser(const std::filesystem::path& folder);
void load_weights(const std::filesystem::path& folder, const Model& model);

/// Writes the weights to `folder`, and copies the other files there from `origin`.
void save(const std::filesystem::path& folder, const Model& model, const std::filesystem::path& origin);

}  // namespace gpt2
