// The operators that take a subgraph or another operator.
#include <algorithm>
#include <limits>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "engine/formats/exported/refusals.h"
#include "engine/formats/exported/translator.h"

namespace ltn {
namespace {

using Values = std::vector<Value*>;

Values Joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void RequireSameTypes(Json where, const Values& some, const Values& others) {
  const auto same = [](Value* a, Value* b) { return *c10::unshapedType(a->type()) == *c10::unshapedType(b->type()); };
  if (!std::ranges::equal(some, others, same)) where.Fail("a branch or a loop gives values of unlike types");
}

Value* RequireCondition(Json where, Value* condition) {
  if (condition == nullptr) where.Fail("a branch or a loop has no condition");
  return condition;
}

// `body` takes the iteration number and the carried values. It returns their next values, and whether to continue.
template <class Body>
Values EmitLoop(Emitter& emitter, Json where, Value* max_iterations, const Values& carried, const Body& body) {
  Node* loop =
      emitter.Insert(emitter.graph().create(prim::Loop, Joined({max_iterations, emitter.Constant(true)}, carried), 0));
  Block* block = loop->addBlock();
  Value* iteration = block->addInput()->setType(c10::IntType::get());
  for (Value* each : carried) {
    loop->addOutput()->setType(block->addInput()->setType(c10::unshapedType(each->type()))->type());
  }
  const torch::jit::WithInsertPoint inside(block);
  const auto [next, continues] = body(iteration, block->inputs().slice(1).vec());
  RequireSameTypes(where, carried, next);
  for (Value* each : Joined({continues}, next)) block->registerOutput(each);
  return loop->outputs().vec();
}

}  // namespace

void Translator::TranslateHigherOrder(const Step& step, const std::string& name) {
  if (name == "with_effects") return WithEffects(step);
  if (name == "auto_functionalized_v2") return Functionalized(step);
  Values results;
  if (name == "cond") {
    results = Branch(step.node, emitter_.Truth(step.scope.ReadOne(step.At(0))),
                     [&](bool first) { return Inline(step.GraphAt(first ? 1 : 2), step.ValuesFrom(3)); });
  } else if (name == "while_loop") {
    results = While(step);
  } else if (name == "scan") {
    results = Scan(step, step.scope.ReadAll(step.At(1)), 2);
  } else if (name == "map_impl") {
    results = Scan(step, {}, 1);
  } else if (name == "wrap_with_autocast") {
    results = Autocast(step);
  } else if (name == "wrap_with_set_grad_enabled") {
    // The exporter has already turned any gradient computation into ordinary nodes.
    results = Inline(step.GraphAt(1), step.ValuesFrom(2));
  } else if (name == "invoke_subgraph") {
    results = Inline(step.GraphAt(0), step.ValuesFrom(2));
  } else {
    throw MissingOperator("higher_order::" + name);
  }
  // A block without results is recorded as returning None, which needs no name.
  if (!results.empty()) step.scope.Bind(step.outputs, results);
}

Values Translator::Branch(Json where, Value* condition, const std::function<Values(bool)>& arm) {
  Node* branch = emitter_.Insert(emitter_.graph().create(prim::If, {RequireCondition(where, condition)}, 0));
  for (const bool first : {true, false}) {
    Block* block = branch->addBlock();
    const torch::jit::WithInsertPoint inside(block);
    for (Value* result : arm(first)) block->registerOutput(result);
  }
  RequireSameTypes(where, branch->blocks()[0]->outputs().vec(), branch->blocks()[1]->outputs().vec());
  for (Value* result : branch->blocks()[0]->outputs()) branch->addOutput()->setType(c10::unshapedType(result->type()));
  return branch->outputs().vec();
}

// The condition is evaluated inside the loop, so that its subgraph is translated only once.
Values Translator::While(const Step& step) {
  const Values others = step.ValuesFrom(3);
  const auto iterate = [&](Value*, const Values& carried) {
    const Values test = Inline(step.GraphAt(0), Joined(carried, others));
    Value* continues = test.size() == 1 ? emitter_.Truth(test[0]) : nullptr;
    const auto arm = [&](bool runs) { return runs ? Inline(step.GraphAt(1), Joined(carried, others)) : carried; };
    return std::pair(Branch(step.node, continues, arm), continues);
  };
  Value* unlimited = emitter_.Constant(std::numeric_limits<int64_t>::max());
  return EmitLoop(emitter_, step.node, unlimited, step.scope.ReadAll(step.At(2)), iterate);
}

// Runs the subgraph on each row of its input tensors, and stacks the results that follow the carried values.
Values Translator::Scan(const Step& step, Values carried, size_t rows_position) {
  Graph& graph = emitter_.graph();
  const Json body = step.GraphAt(0);
  const Values whole = step.scope.ReadAll(step.At(rows_position));
  const size_t outputs = body["outputs"].Items().size();
  if (whole.empty() || !std::ranges::all_of(whole, IsTensor) || outputs < carried.size()) {
    step.node.Fail("a loop has no rows to run over, or drops its state");
  }
  Values lists(outputs - carried.size());
  for (Value*& list : lists) list = emitter_.Insert(graph.createList(c10::TensorType::get(), {}))->output();
  const auto iterate = [&](Value* index, const Values& state) {
    const Values rows = c10::fmap(whole, [&](Value* each) { return emitter_.Call(aten::select, {each, 0, index}); });
    Values results = Inline(body, Joined(Joined(state, rows), step.ValuesFrom(rows_position + 1)));
    for (size_t list = 0; list < lists.size(); ++list) {
      Value* result = results[state.size() + list];
      if (!IsTensor(result)) step.node.Fail("a loop gives rows that are not tensors");
      emitter_.Call(aten::append, {lists[list], result});
    }
    results.resize(state.size());
    return std::pair(results, emitter_.Constant(true));
  };
  carried = EmitLoop(emitter_, step.node, emitter_.Call(aten::size, {whole[0], 0}), carried, iterate);
  return Joined(carried, c10::fmap(lists, [&](Value* list) { return emitter_.Call(aten::stack, {list}); }));
}

// The arguments are the device type, a dtype, `enabled`, `cache_enabled` and the subgraph.
Values Translator::Autocast(const Step& step) {
  const std::set<std::string> outside = autocast_;
  const std::string device = step.At(0)["as_string"].Text();
  step.At(2)["as_bool"].Flag() ? void(autocast_.insert(device)) : void(autocast_.erase(device));
  Values results = Inline(step.GraphAt(4), step.ValuesFrom(5));
  autocast_ = outside;
  return results;
}

// The exporter orders side effects by passing a token from node to node. The interpreter keeps their order without it.
void Translator::WithEffects(const Step& step) {
  const std::string target = step.At(1)["as_operator"].Text();
  if (step.outputs.empty()) step.node.Fail("an effect has no token");
  const std::vector<Json> inputs(step.inputs.begin() + 2, step.inputs.end());
  TranslateOperator({step.scope, step.node, inputs, {step.outputs.begin() + 1, step.outputs.end()}}, target);
  step.scope.Bind({step.outputs[0]}, {step.scope.ReadOne(step.At(0))});
}

}  // namespace ltn
