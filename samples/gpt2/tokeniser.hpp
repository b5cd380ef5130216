#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace gpt2 {

/// GPT-2's byte-pair encoding. It takes any bytes, and the tokens' texts join to them again.
class Tokeniser {
 public:
  using Token = std::int32_t;

  /// From the contents of vocab.json and merges.txt.
  Tokeniser(const std::unordered_map<std::string, Token>& vocabulary, const std::string& merges);

  std::vector<Token> encode(std::string_view text) const;

  /// It may be part of a character. A token that only pads the model's vocabulary has none.
  std::string text_of(Token token) const;

  std::optional<Token> end_of_text() const { return end_of_text_; }

 private:
  struct Merge {
    std::size_t rank;
    Token result;
  };

  std::vector<Token> encode_word(std::string_view word) const;

  std::array<Token, 256> of_byte_{};
  std::map<std::pair<Token, Token>, Merge> merges_;
  std::unordered_map<Token, std::string> texts_;
  std::optional<Token> end_of_text_;
};

}  // namespace gpt2
