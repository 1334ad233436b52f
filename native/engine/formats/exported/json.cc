#include "engine/formats/exported/json.h"

#include <charconv>
#include <locale>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "engine/base/utf8.h"
#include "engine/formats/exported/refusals.h"

namespace ltn {
namespace {

void AppendUtf8(std::string& text, uint32_t point) {
  const int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  constexpr uint32_t kLeads[] = {0, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(kLeads[more] | point >> 6 * more);
  for (int left = more - 1; left >= 0; --left) text += static_cast<char>(0x80 | (point >> 6 * left & 0x3f));
}

// Takes the four digits of a \u escape from the front.
std::optional<uint32_t> TakeCodeUnit(std::string_view& rest) {
  uint32_t unit = 0;
  if (rest.size() < 4 || std::from_chars(rest.data(), rest.data() + 4, unit, 16).ptr != rest.data() + 4) return {};
  rest.remove_prefix(4);
  return unit;
}

std::optional<std::string> Unescape(std::string_view rest) {
  constexpr std::string_view kEscapes = "\"\\/bfnrt";
  constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
  std::string text;
  for (size_t slash = rest.find('\\'); slash != rest.npos; slash = rest.find('\\')) {
    text += rest.substr(0, slash);
    const char escape = rest[slash + 1];
    rest.remove_prefix(slash + 2);
    if (const size_t simple = kEscapes.find(escape); simple != kEscapes.npos) {
      text += kMeanings[simple];
      continue;
    }
    auto point = escape == 'u' ? TakeCodeUnit(rest) : std::nullopt;
    if (point >= 0xd800u && point < 0xdc00u && rest.starts_with("\\u")) {
      rest.remove_prefix(2);
      const auto low = TakeCodeUnit(rest);
      if (low < 0xdc00u || low >= 0xe000u) return {};
      point = 0x10000 + ((*point - 0xd800) << 10) + (*low - 0xdc00);
    }
    if (!point) return {};
    AppendUtf8(text, *point);
  }
  return text += rest;
}

}  // namespace

JsonDocument::JsonDocument(std::string name, std::string text) : name_(std::move(name)), text_(std::move(text)) {
  RequireWithin(text_.size(), kMaxJsonBytes, "bytes of JSON in one record");
  ReadValue(0);
  Peek();
  if (position_ < text_.size()) Fail("text follows the JSON", position_);
}

Json JsonDocument::root() const { return {this, 0}; }

void JsonDocument::Fail(const std::string& problem, size_t position) const {
  throw Damaged(problem + " (" + name_ + ", byte " + std::to_string(position) + ")");
}

// The next character that is not white space, or zero at the end.
char JsonDocument::Peek() {
  while (text_[position_] == ' ' || text_[position_] == '\n' || text_[position_] == '\r' || text_[position_] == '\t') {
    ++position_;
  }
  return text_[position_];
}

void JsonDocument::SkipString() {
  const size_t start = position_;
  for (++position_; position_ < text_.size() && text_[position_] != '"'; ++position_) {
    position_ += text_[position_] == '\\';
  }
  if (position_++ >= text_.size()) Fail("a string never ends", start);
}

void JsonDocument::ReadMembers(char closer, int depth) {
  RequireWithin(depth, kMaxJsonDepth, "levels of nesting in JSON");
  ++position_;
  for (bool first = true; Peek() != closer; first = false) {
    if (!first && text_[position_++] != ',') Fail("a comma or a bracket is missing", position_ - 1);
    if (closer == '}') {
      if (Peek() != '"') Fail("a key is missing", position_);
      ReadValue(depth);
      if (Peek() != ':') Fail("a colon is missing", position_);
      ++position_;
    }
    ReadValue(depth);
  }
  ++position_;
}

void JsonDocument::ReadValue(int depth) {
  const char first = Peek();
  const size_t index = tokens_.size();
  RequireWithin(index + 1, kMaxJsonValues, "values of JSON in one record");
  const auto start = static_cast<uint32_t>(position_);
  tokens_.emplace_back();
  if (first == '"') {
    SkipString();
  } else if (first == '[' || first == '{') {
    ReadMembers(first == '[' ? ']' : '}', depth + 1);
  } else {
    const auto is_word = [](unsigned char each) {
      return std::isalnum(each) || each == '+' || each == '-' || each == '.';
    };
    while (is_word(text_[position_])) ++position_;
    if (position_ == start) Fail("a value is missing", start);
  }
  tokens_[index] = {start, static_cast<uint32_t>(position_ - start), static_cast<uint32_t>(tokens_.size())};
}

Json Json::First(char opener) const {
  if (Raw()[0] != opener) Fail(opener == '[' ? "expected an array" : "expected an object");
  return {document_, index_ + 1};
}

std::optional<Json> Json::Find(std::string_view field) const {
  for (Json key = First('{'); Holds(key); key = key.Next().Next()) {
    if (key.token().length != field.size() + 2 || key.Raw().substr(1, field.size()) != field) continue;
    return key.Next().IsNull() ? std::nullopt : std::optional(key.Next());
  }
  return std::nullopt;
}

Json Json::operator[](std::string_view field) const {
  if (const auto found = Find(field)) return *found;
  Fail("\"" + std::string(field) + "\" is missing");
}

std::vector<Json> Json::Items() const {
  std::vector<Json> items;
  for (Json item = First('['); Holds(item); item = item.Next()) items.push_back(item);
  return items;
}

std::vector<std::pair<std::string, Json>> Json::Members() const {
  std::vector<std::pair<std::string, Json>> members;
  for (Json key = First('{'); Holds(key); key = key.Next().Next()) members.emplace_back(key.Text(), key.Next());
  return members;
}

std::pair<std::string, Json> Json::Choice() const {
  const Json key = First('{');
  if (!Holds(key) || Holds(key.Next().Next())) Fail("expected an object of one member");
  return {key.Text(), key.Next()};
}

std::string Json::Text() const {
  if (!IsText()) Fail("expected a string");
  auto text = Unescape(Raw().substr(1, Raw().size() - 2));
  if (!text || !IsUtf8(*text)) Fail("a string is not Unicode text");
  return std::move(*text);
}

int64_t Json::Int() const {
  const std::string_view digits = Raw();
  int64_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || end != digits.data() + digits.size()) Fail("expected an integer of 64 bits");
  return value;
}

double Json::Number() const {
  const std::string digits = IsText() ? Text() : std::string(Raw());
  if (digits == "NaN") return std::numeric_limits<double>::quiet_NaN();
  if (digits == "Infinity") return std::numeric_limits<double>::infinity();
  if (digits == "-Infinity") return -std::numeric_limits<double>::infinity();
  // strtod would follow the process's locale, and not every standard library has from_chars for floats.
  std::istringstream stream(digits);
  stream.imbue(std::locale::classic());
  double value = 0;
  if (IsText() || !(stream >> value) || !stream.eof()) Fail("expected a number");
  return value;
}

bool Json::Flag() const {
  if (Raw() != "true" && Raw() != "false") Fail("expected true or false");
  return Raw() == "true";
}

}  // namespace ltn
