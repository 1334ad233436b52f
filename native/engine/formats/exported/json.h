// LibTorch neither ships nor exports its JSON parser, and JSON.parse rounds 64-bit integers and refuses NaN.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ltn {

class Json;

// JSON as Python writes it, with 64-bit integers, NaN and Infinity. Strings are decoded only when they are asked for,
// since most of a graph's text is stack traces.
class JsonDocument {
 public:
  // `name` is for errors.
  JsonDocument(std::string name, std::string text);
  JsonDocument(const JsonDocument&) = delete;

  Json root() const;

 private:
  friend class Json;

  // The values in the order of the text. An object's members follow it as key, value, key, value.
  struct Token {
    uint32_t start;
    uint32_t length;
    // The first token that is not inside this one.
    uint32_t next;
  };

  void ReadValue(int depth);
  void ReadMembers(char closer, int depth);
  void SkipString();
  char Peek();
  [[noreturn]] void Fail(const std::string& problem, size_t position) const;

  const std::string name_;
  const std::string text_;
  std::vector<Token> tokens_;
  size_t position_ = 0;
};

// One value of a document, which must outlive it. Reading it as the wrong type throws a Failure with its position.
class Json {
 public:
  bool IsNull() const { return Raw() == "null"; }
  bool IsText() const { return Raw()[0] == '"'; }

  Json operator[](std::string_view field) const;
  // A field that is null counts as absent.
  std::optional<Json> Find(std::string_view field) const;
  std::vector<Json> Items() const;
  std::vector<std::pair<std::string, Json>> Members() const;
  // A union is an object of one member, as in {"as_int": 3}.
  std::pair<std::string, Json> Choice() const;

  std::string Text() const;
  int64_t Int() const;
  // "Infinity" and "NaN" may be in quotes.
  double Number() const;
  bool Flag() const;

  [[noreturn]] void Fail(const std::string& problem) const { document_->Fail(problem, token().start); }

 private:
  friend class JsonDocument;

  Json(const JsonDocument* document, uint32_t index) : document_(document), index_(index) {}

  const JsonDocument::Token& token() const { return document_->tokens_[index_]; }
  std::string_view Raw() const { return std::string_view(document_->text_).substr(token().start, token().length); }
  Json First(char opener) const;
  Json Next() const { return {document_, token().next}; }
  bool Holds(Json other) const { return other.index_ < token().next; }

  const JsonDocument* document_;
  uint32_t index_;
};

}  // namespace ltn
