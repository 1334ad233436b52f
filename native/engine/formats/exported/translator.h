// Turns the nodes of an exported graph into the interpreter's, one for one. Subgraphs become blocks.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "engine/formats/exported/operators.h"
#include "engine/formats/exported/scope.h"

namespace ltn {

class Translator {
 public:
  Translator(Graph& graph, c10::Device device) : emitter_(graph), device_(device) {}

  Emitter& emitter() { return emitter_; }
  Scope NewScope(Json graph) { return {emitter_, graph, device_}; }

  // Adds the graph's nodes at the insertion point, and returns its outputs.
  std::vector<Value*> Inline(Json graph, const std::vector<Value*>& inputs);

 private:
  // One node of the archive.
  struct Step {
    Scope& scope;
    Json node;
    std::vector<Json> inputs;
    std::vector<Json> outputs;

    // The argument at a position, which must be there.
    Json At(size_t index) const;
    // The values of the arguments from a position on.
    std::vector<Value*> ValuesFrom(size_t index) const;
    Json GraphAt(size_t index) const { return At(index)["as_graph"]["graph"]; }
  };

  // translator.cc
  void Translate(const Step& step);
  void TranslateNumberFunction(const Step& step, const std::string& target);
  void TranslateOperator(const Step& step, const std::string& target);
  bool TranslateCheck(const Step& step, const c10::OperatorName& name);
  OperatorCall ReadCall(const Step& step, const std::string& target);
  std::vector<Value*> Emit(const Step& step, OperatorCall call);

  // higher_order.cc
  void TranslateHigherOrder(const Step& step, const std::string& name);
  std::vector<Value*> Branch(Json where, Value* condition, const std::function<std::vector<Value*>(bool)>& arm);
  std::vector<Value*> While(const Step& step);
  std::vector<Value*> Scan(const Step& step, std::vector<Value*> carried, size_t rows_position);
  std::vector<Value*> Autocast(const Step& step);
  void WithEffects(const Step& step);

  // functionalized.cc
  void Functionalized(const Step& step);

  Emitter emitter_;
  const c10::Device device_;
  // The kinds of device for which autocast is on at the insertion point.
  std::set<std::string> autocast_;
  size_t nodes_ = 0;
  size_t depth_ = 0;
};

}  // namespace ltn
