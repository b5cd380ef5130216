#include "tokeniser.hpp"

#include <sstream>
#include <stdexcept>

#include <unicode/uchar.h>
#include <unicode/utf8.h>

namespace gpt2 {
namespace {

constexpr std::string_view end_mark = "<|endoftext|>";

enum class Kind : std::uint8_t { letter, number, space, other };

struct Character {
  UChar32 code;  ///< Negative for bytes that are not UTF-8.
  std::size_t size;

  Kind kind() const {
    const auto category = code < 0 ? 0 : U_GET_GC_MASK(code);
    if ((category & U_GC_Z_MASK) != 0 || (code >= '\t' && code <= '\r') || code == 0x85) return Kind::space;
    if ((category & U_GC_L_MASK) != 0) return Kind::letter;
    return (category & U_GC_N_MASK) != 0 ? Kind::number : Kind::other;
  }
};

Character first_of(std::string_view text) {
  Character first{};
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  U8_NEXT(bytes, first.size, text.size(), first.code);  // NOLINT(bugprone-inc-dec-in-conditions)
  return first;
}

/// No token crosses the end of a word: a contraction, or a run of one kind of characters after at most one blank.
std::size_t size_of_word(std::string_view text) {
  for (const std::string_view contraction : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
    if (text.starts_with(contraction)) return contraction.size();
  }
  std::size_t end = text.size() > 1 && text[0] == ' ' ? 1 : 0;
  const Kind kind = first_of(text.substr(end)).kind();
  std::size_t last = 0;
  while (end < text.size()) {
    const Character next = first_of(text.substr(end));
    // The last of several spaces is left for the next word.
    if (next.kind() != kind) return kind == Kind::space && last > 0 ? last : end;
    last = end;
    end += next.size;
  }
  return end;
}

/// The files spell each byte as a visible character: itself in Latin-1, or else the next unused one from U+0100 on.
std::map<UChar32, char> bytes_by_spelling() {
  std::map<UChar32, char> bytes;
  UChar32 unused = 0x100;
  for (UChar32 byte = 0; byte < 0x100; ++byte) {
    const bool is_visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes[is_visible ? byte : unused++] = static_cast<char>(byte);
  }
  return bytes;
}

/// An added token may have other characters, which stand for themselves.
std::string bytes_of(std::string_view spelling) {
  static const std::map<UChar32, char> known = bytes_by_spelling();
  std::string bytes;
  while (!spelling.empty()) {
    const auto [code, size] = first_of(spelling);
    bytes += known.contains(code) ? std::string_view(&known.at(code), 1) : spelling.substr(0, size);
    spelling.remove_prefix(size);
  }
  return bytes;
}

}  // namespace

Tokeniser::Tokeniser(const std::unordered_map<std::string, Token>& vocabulary, const std::string& merges) {
  int single_bytes = 0;
  for (const auto& [spelling, token] : vocabulary) {
    const std::string& text = texts_[token] = bytes_of(spelling);
    if (text == end_mark) end_of_text_ = token;
    if (text.size() != 1) continue;
    of_byte_[static_cast<unsigned char>(text[0])] = token;
    ++single_bytes;
  }
  if (single_bytes != 256) throw std::runtime_error("vocab.json does not have one token for each byte");

  std::istringstream lines(merges);
  std::size_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if ((++number == 1 && line.starts_with("#version")) || line.empty()) continue;
    const std::size_t gap = line.find(' ');
    const std::string left = line.substr(0, gap);
    const std::string right = gap == std::string::npos ? "" : line.substr(gap + 1);
    if (!vocabulary.contains(left) || !vocabulary.contains(right) || !vocabulary.contains(left + right))
      throw std::runtime_error("merges.txt, line " + std::to_string(number) + ": it joins no two tokens of vocab.json");
    merges_.try_emplace({vocabulary.at(left), vocabulary.at(right)}, Merge{number, vocabulary.at(left + right)});
  }
}

// From single bytes, it joins the pair that stands first in merges.txt, wherever that occurs, until no pair is there.
std::vector<Tokeniser::Token> Tokeniser::encode_word(std::string_view word) const {
  std::vector<Token> tokens;
  for (const char byte : word) tokens.push_back(of_byte_[static_cast<unsigned char>(byte)]);
  while (true) {
    auto best = merges_.end();
    for (std::size_t i = 0; i + 1 < tokens.size(); ++i) {
      const auto found = merges_.find({tokens[i], tokens[i + 1]});
      if (found != merges_.end() && (best == merges_.end() || found->second.rank < best->second.rank)) best = found;
    }
    if (best == merges_.end()) return tokens;
    std::vector<Token> joined;
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      const bool joins = i + 1 < tokens.size() && best->first == std::pair(tokens[i], tokens[i + 1]);
      joined.push_back(joins ? best->second.result : tokens[i]);
      if (joins) ++i;
    }
    tokens = std::move(joined);
  }
}

std::vector<Tokeniser::Token> Tokeniser::encode(std::string_view text) const {
  std::vector<Token> tokens;
  std::unordered_map<std::string_view, std::vector<Token>> seen;
  while (true) {
    const std::size_t mark = end_of_text_ ? text.find(end_mark) : std::string_view::npos;
    for (std::string_view rest = text.substr(0, mark); !rest.empty();) {
      const std::string_view word = rest.substr(0, size_of_word(rest));
      std::vector<Token>& encoded = seen[word];
      if (encoded.empty()) encoded = encode_word(word);
      tokens.insert(tokens.end(), encoded.begin(), encoded.end());
      rest.remove_prefix(word.size());
    }
    if (mark == std::string_view::npos) return tokens;
    tokens.push_back(*end_of_text_);
    text.remove_prefix(mark + end_mark.size());
  }
}

std::string Tokeniser::text_of(Token token) const { return texts_.contains(token) ? texts_.at(token) : ""; }

}  // namespace gpt2
