// Reads only as much of PTX as it takes to tell its declarations apart. The driver judges the rest.
#include "ptx_source.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <set>
#include <span>

#include <ruda/ir/error.hpp>
#include <ruda/ir/hash.hpp>
#include <ruda/ir/text.hpp>

#include "support/format.hpp"

namespace ruda::detail {
namespace {

using Token = std::string_view;

/// These end with their line, and are the kernel's to give.
constexpr std::array<Token, 5> line_directives{".version", ".target", ".address_size", ".file", ".loc"};

/// The driver supplies these.
constexpr std::array<Token, 4> system_calls{"vprintf", "malloc", "free", "__assertfail"};

bool is_among(Token token, std::span<const Token> tokens) { return std::ranges::count(tokens, token) != 0; }

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool starts_name(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$'; }

/// An instruction with its modifiers is one word, so `add.s32` is no use of a function named `add`.
usize token_length(std::string_view rest) {
  if (rest[0] == '"') return std::min(rest.find('"', 1), rest.size() - 1) + 1;
  usize length = 0;
  while (length < rest.size()) {
    const char c = rest[length];
    const bool is_scope = rest.substr(length, 2) == "::";
    if (!is_scope && !starts_name(c) && !is_digit(c) && c != '.' && c != '%') break;
    length += is_scope ? 2 : 1;
  }
  return std::max<usize>(length, 1);
}

std::vector<Token> tokens_of(std::string_view rest) {
  const auto skip_past = [&](std::string_view end) {
    rest.remove_prefix(std::min(rest.find(end, 1), rest.size()));
    rest.remove_prefix(std::min(end.size(), rest.size()));
  };
  std::vector<Token> tokens;
  while (!rest.empty()) {
    const Token token = rest.substr(0, token_length(rest));
    if (rest.starts_with("//") || is_among(token, line_directives)) {
      skip_past("\n");
    } else if (rest.starts_with("/*")) {
      skip_past("*/");
    } else {
      if (token.find_first_not_of(" \t\r\n") != Token::npos) tokens.push_back(token);
      rest.remove_prefix(token.size());
    }
  }
  return tokens;
}

/// A variable, a function or a function's prototype.
struct Declaration {
  std::span<const Token> tokens;
  usize name_at = 0;

  Token name() const { return tokens[name_at]; }
  bool is(Token directive) const { return is_among(directive, tokens.first(name_at)); }
  bool is_function_body() const { return is(".func") && tokens.back() == "}"; }
};

std::vector<Declaration> declarations_of(std::span<const Token> rest) {
  std::vector<Declaration> all;
  while (!rest.empty()) {
    usize name_at = 0;
    usize end = 0;
    bool has_value = false;
    for (int depth = 0;;) {
      if (end == rest.size()) throw ArgumentError("the PTX ends within a declaration");
      const Token token = rest[end++];
      depth += token == "{" || token == "(" ? 1 : (token == "}" || token == ")" ? -1 : 0);
      if (depth != 0) continue;
      if (name_at == 0 && starts_name(token[0])) name_at = end - 1;
      has_value |= token == "=";
      if (token == ";" || (token == "}" && !has_value)) break;
    }
    if (name_at != 0) all.push_back({rest.first(end), name_at});
    rest = rest.subspan(end);
  }
  return all;
}

usize number_in(Token digits) {
  u32 number = 0;
  std::from_chars(digits.begin(), digits.end(), number);
  return number;
}

/// From a list such as `(.param .b32 a, .param .align 8 .b8 b[16])`, which `tokens` may go on after.
std::vector<PtxExtract::Parameter> parameters_in(std::span<const Token> tokens) {
  std::vector<PtxExtract::Parameter> all;
  for (usize i = 1; i + 1 < tokens.size() && tokens[0] == "(" && tokens[i] != ")"; ++i) {
    const Token token = tokens[i];
    if (token == ".reg") throw ArgumentError("it takes registers, where nvcc's functions take .param");
    if (token == ".param") all.emplace_back();
    if (all.empty()) continue;
    PtxExtract::Parameter& last = all.back();
    if (token == ".align") last.alignment = number_in(tokens[i + 1]);
    if (token.size() > 2 && token[0] == '.' && is_digit(token[2])) last.bytes = number_in(token.substr(2)) / 8;
    if (token == "[") last = {last.bytes * number_in(tokens[i + 1]), std::max(last.alignment, last.bytes), true};
  }
  return all;
}

const Declaration& find_body(const std::vector<Declaration>& all, Token name) {
  constexpr usize max_listed = 20;
  std::vector<std::string> others;
  for (const Declaration& declaration : all) {
    if (!declaration.is_function_body()) continue;
    if (declaration.name() == name) return declaration;
    if (declaration.is(".visible") && others.size() < max_listed) others.push_back(ir::quote(declaration.name()));
  }
  fail<ArgumentError>(
      "the PTX has no such device function, but {}; declare it extern \"C\", and compile with "
      "nvcc -ptx -rdc=true",
      others.empty() ? "none" : join(others));
}

/// The names that `root` reaches.
std::set<Token> names_used(const std::vector<Declaration>& all, Token root) {
  std::multimap<Token, const Declaration*> by_name;
  for (const Declaration& declaration : all) by_name.emplace(declaration.name(), &declaration);
  std::set<Token> used{root};
  for (std::vector pending{root}; !pending.empty();) {
    auto [each, end] = by_name.equal_range(pending.back());
    pending.pop_back();
    for (; each != end; ++each) {
      for (const Token token : each->second->tokens) {
        if (by_name.contains(token) && used.insert(token).second) pending.push_back(token);
      }
    }
  }
  return used;
}

void require_complete(const Declaration& declaration) {
  if (declaration.is(".entry")) throw ArgumentError("it launches a kernel");
  if (!declaration.is(".extern") || is_among(declaration.name(), system_calls)) return;
  if (declaration.is(".shared")) throw ArgumentError("it uses dynamic shared memory; pass it the address of a Shared");
  fail<ArgumentError>("it uses {}, which the PTX does not define", ir::quote(declaration.name()));
}

bool is_word(Token token) { return token.size() > 1 || starts_name(token[0]) || is_digit(token[0]); }

}  // namespace

PtxExtract extract_function(std::string_view ptx, std::string_view name) {
  if (ptx.find('\0') != std::string_view::npos || ptx.find(".version") == std::string_view::npos)
    throw ArgumentError("the text is not PTX; pass the contents of a file that nvcc -ptx wrote");
  const std::vector<Token> tokens = tokens_of(ptx);
  const std::vector<Declaration> all = declarations_of(tokens);
  const Declaration& function = find_body(all, name);
  const std::set<Token> used = names_used(all, name);

  const std::string prefix = format("ruda_{}_", ir::Hash::of(format("{}\n{}", name, ptx)).hex().substr(0, 16));
  const std::span head = function.tokens.first(function.name_at + 1);
  PtxExtract extract{.declarations = {},
                     .name = prefix + std::string(name),
                     .results = parameters_in({std::ranges::find(head, "("), head.end()}),
                     .parameters = parameters_in(function.tokens.subspan(function.name_at + 1))};
  std::string& text = extract.declarations;
  for (const Declaration& declaration : all) {
    if (!used.contains(declaration.name())) continue;
    require_complete(declaration);
    bool follows_word = false;
    for (const Token token : declaration.tokens) {
      if (token == ".visible" || token == ".weak" || token == ".common") continue;
      if (follows_word && is_word(token)) text += ' ';
      if (used.contains(token) && !is_among(token, system_calls)) text += prefix;
      text += token;
      follows_word = is_word(token) || token == "," || token == ")";
      if (token == ";" || token == ":") text += '\n';
    }
    if (!text.ends_with('\n')) text += '\n';
  }
  return extract;
}

}  // namespace ruda::detail
