#include "engine/formats/exported/method.h"

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "engine/base/dtypes.h"
#include "engine/formats/exported/call_tree.h"
#include "engine/formats/exported/clean_up.h"
#include "engine/formats/exported/compact_weights.h"
#include "engine/formats/exported/refusals.h"
#include "engine/formats/exported/tensor_meta.h"
#include "engine/formats/exported/translator.h"
#include "engine/wire/describe.h"

namespace ltn {
namespace {

using c10::IValue;

IValue DescribeSize(Json size) {
  const auto [expression, example] = ReadSymbolicSize(size);
  return Record({{"expression", expression.empty() ? IValue() : IValue(expression)}, {"example", example}});
}

template <class Items, class Describe>
IValue DescribeEach(const Items& items, const Describe& describe) {
  c10::impl::GenericList list(c10::AnyType::get());
  for (const auto& item : items) list.push_back(describe(item));
  return list;
}

class MethodBuilder {
 public:
  MethodBuilder(torch::jit::Module& root, std::string submodule, Json program, StoredWeights& weights,
                c10::Device device)
      : root_(root),
        submodule_(std::move(submodule)),
        program_(program),
        module_(program["graph_module"]),
        source_(module_["graph"]),
        weights_(weights),
        translator_(*graph_, device),
        scope_(translator_.NewScope(source_)),
        parameters_(ReadParameterTree(module_)),
        result_(ReadResultTree(module_)) {}

  IValue AddAs(const std::string& name) {
    graph_->addInput("self")->setType(root_.type());
    const std::vector<Value*> outputs = translator_.Inline(source_, MakeInputs());
    translator_.emitter().SetSource(std::nullopt);
    graph_->registerOutput(MakeResult(outputs));
    RestoreUsualOperators(*graph_);
    RequireShortAliasChains(*graph_);
    AbsorbCompactWeights(root_, *graph_, submodule_, weight_names_, weights_);
    LoosenStrides(root_, *graph_, non_dense_inputs_);

    arguments_.emplace(arguments_.begin(), "self", root_.type());
    torch::jit::Function* function =
        root_._ivalue()->compilation_unit()->create_function(c10::QualifiedName(*root_.type()->name(), name), graph_);
    function->setSchema({name, "", arguments_, {c10::Argument("", graph_->outputs()[0]->type())}});
    root_.type()->addMethod(function);
    return Describe();
  }

 private:
  // The signature has one spec for each of the graph's inputs, and one for each of its outputs.
  std::vector<std::tuple<std::string, Json, Json>> Specs(const char* specs_field, const char* graph_field) const {
    const std::vector<Json> specs = module_["signature"][specs_field].Items(), arguments = source_[graph_field].Items();
    if (specs.size() != arguments.size()) module_["signature"].Fail("its signature does not fit its graph");
    std::vector<std::tuple<std::string, Json, Json>> paired;
    for (size_t index = 0; index < specs.size(); ++index) {
      const auto [role, spec] = specs[index].Choice();
      paired.emplace_back(role, spec, arguments[index]);
    }
    return paired;
  }

  Json TensorMetaOf(Json argument) const {
    if (!argument.Find("as_tensor")) argument.Fail("expected a tensor");
    return *scope_.MetaOf(argument);
  }

  // `role` is "parameter", "buffer" or "tensor_constant".
  Value* Weight(const std::string& role, Json spec, Json argument) {
    const std::string name = spec[role + "_name"].Text();
    weights_.Require(name, TensorMetaOf(argument));
    std::vector<std::string> steps = SplitName(name);
    if (!submodule_.empty()) steps.insert(steps.begin(), submodule_);
    Value* value = graph_->inputs()[0];
    for (const std::string& step : steps) {
      Value*& known = attributes_[{value, step}];
      value = known = known != nullptr ? known : graph_->insertGetAttr(value, step);
    }
    weight_names_[value] = name;
    return value;
  }

  std::vector<Value*> MakeInputs() {
    const auto specs = Specs("input_specs", "inputs");
    const auto is_user_input = [](const std::string& role) { return role == "user_input" || role == "constant_input"; };
    for (const auto& [role, spec, argument] : specs) {
      if (is_user_input(role)) user_inputs_.push_back(argument);
    }
    const std::vector<Value*> leaves = AddParameters();
    std::vector<Value*> inputs;
    auto leaf = leaves.begin();
    for (const auto& [role, spec, argument] : specs) {
      if (is_user_input(role)) {
        inputs.push_back(IsTensor(*leaf) ? LaidOutLikeExample(*leaf, argument) : *leaf);
        ++leaf;
      } else if (role == "token") {
        inputs.push_back(translator_.emitter().Constant(at::empty({0})));
      } else if (*DeclaredType(argument) == *c10::TensorType::get()) {
        inputs.push_back(Weight(role, spec, argument));
      } else {
        argument.Fail("a weight is not a tensor");
      }
    }
    return inputs;
  }

  // The argument's constant value, if the exporter specialised the program on it.
  std::optional<IValue> FixedValue(Json argument) const {
    const std::string kind = argument.Choice().first;
    if (kind == "as_tensor" || kind.starts_with("as_sym_")) return std::nullopt;
    return torch::jit::toIValue(scope_.ReadOne(argument));
  }

  std::vector<Value*> AddParameters() {
    if (parameters_.CountLeaves() != user_inputs_.size()) module_.Fail("its arguments do not fit its graph");
    const std::vector<c10::TypePtr> types = c10::fmap(user_inputs_, DeclaredType);
    std::vector<Value*> leaves(types.size());
    for (size_t index = 0; index < parameters_.children.size(); ++index) {
      const CallTree& tree = parameters_.children[index];
      const c10::TypePtr type = tree.TypeWith(types);
      const auto fixed = tree.kind == CallTree::kLeaf ? FixedValue(user_inputs_[tree.leaf]) : std::nullopt;
      // A schema allows a parameter without a default to follow one with a default only if it is keyword-only.
      arguments_.emplace_back(parameters_.steps[index].toStringRef(), type, std::nullopt, fixed, /*kwarg_only=*/true);
      tree.Unpack(graph_->addInput()->setType(type), types, leaves);
    }
    return leaves;
  }

  // Tensors from JavaScript are row-major, but the graph may rely on its example's memory order, such as channels last.
  Value* LaidOutLikeExample(Value* input, Json argument) {
    const Json meta = TensorMetaOf(argument);
    const std::string name = argument["as_tensor"]["name"].Text();
    if (ReadLayout(meta["layout"]) != at::kStrided || DTypeCode(ReadDType(meta["dtype"])) == kDTypes.size()) {
      throw Unsupported("its input " + name + " is sparse, or of a dtype that JavaScript cannot make. " +
                        "Export it with a plain tensor, and convert that inside the model.");
    }
    const std::vector<int64_t> sizes = ReadExampleSizes(meta["sizes"]), strides = ReadExampleSizes(meta["strides"]);
    if (sizes.size() != strides.size()) meta.Fail("a tensor has more or fewer strides than sizes");
    std::vector<int64_t> order(sizes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return strides[a] > strides[b]; });
    bool is_dense = true;
    double expected = 1;
    std::vector<int64_t> long_axes;
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      if (sizes[*axis] < 2) continue;
      is_dense &= strides[*axis] == expected;
      expected *= sizes[*axis];
      long_axes.push_back(*axis);
    }
    if (!is_dense || ReadSymbolicSize(meta["storage_offset"]).example != 0) non_dense_inputs_.emplace_back(input, name);
    if (!is_dense || std::ranges::is_sorted(long_axes, std::greater())) return input;
    std::vector<int64_t> back(order.size());
    for (size_t position = 0; position < order.size(); ++position) back[order[position]] = position;
    Value* packed = graph_->insert(aten::contiguous, {graph_->insert(aten::permute, {input, order})});
    return graph_->insert(aten::permute, {packed, back});
  }

  Value* MakeResult(const std::vector<Value*>& outputs) {
    std::vector<Value*> leaves;
    auto output = outputs.begin();
    for (const auto& [role, spec, argument] : Specs("output_specs", "outputs")) {
      Value* value = *output++;
      if (role == "user_output" || role == "loss_output") {
        leaves.push_back(value);
        user_outputs_.push_back(argument);
      } else if (role == "buffer_mutation" || role == "parameter_mutation") {
        if (!IsTensor(value)) argument.Fail("a buffer is given a value that is not a tensor");
        graph_->insert(aten::copy_, {Weight(role.substr(0, role.find('_')), spec, argument), value, false});
      } else if (role != "user_input_mutation" && role != "token") {
        throw Unsupported("it has an output of a kind that is not read, " + role + ". Export it for inference.");
      }
    }
    if (result_.CountLeaves() != leaves.size()) module_.Fail("its result does not fit its graph");
    return result_.Build(*graph_, c10::fmap(leaves, [](Value* leaf) { return c10::unshapedType(leaf->type()); }),
                         leaves);
  }

  IValue DescribeLeaf(Json argument) const {
    const auto [kind, content] = argument.Choice();
    if (kind == "as_tensor") {
      const Json meta = TensorMetaOf(argument);
      const size_t code = DTypeCode(ReadDType(meta["dtype"]));
      return Record({{"kind", "tensor"},
                     {"dtype", code < kDTypes.size() ? IValue(std::string(kDTypes[code].name)) : IValue()},
                     {"sizes", DescribeEach(meta["sizes"].Items(), DescribeSize)}});
    }
    if (const auto fixed = FixedValue(argument)) return Record({{"kind", "fixed"}, {"value", *fixed}});
    const auto name = kind == "as_sym_int" ? content.Find("as_name") : std::nullopt;
    if (!name) return Record({{"kind", "number"}});
    return Record({{"kind", "integer"}, {"size", DescribeSize(source_["sym_int_values"][name->Text()])}});
  }

  IValue Describe() const {
    const auto leaf = [&](Json argument) { return DescribeLeaf(argument); };
    const auto range = [](const std::pair<std::string, Json>& each) {
      const auto bound = [&](const char* field) {
        const auto given = each.second.Find(field);
        return given ? IValue(given->Number()) : IValue();
      };
      return Record({{"expression", each.first}, {"min", bound("min_val")}, {"max", bound("max_val")}});
    };
    const auto guards = program_.Find("guards_code");
    return Record(
        {{"parameters", parameters_.Describe()},
         {"result", result_.Describe()},
         {"inputs", DescribeEach(user_inputs_, leaf)},
         {"outputs", DescribeEach(user_outputs_, leaf)},
         {"ranges", DescribeEach(program_["range_constraints"].Members(), range)},
         {"guards", c10::fmap(guards ? guards->Items() : std::vector<Json>(), [](Json each) { return each.Text(); })}});
  }

  torch::jit::Module& root_;
  const std::string submodule_;
  const Json program_;
  const Json module_;
  const Json source_;
  StoredWeights& weights_;
  const GraphPtr graph_ = std::make_shared<Graph>();
  Translator translator_;
  // This scope binds no names. It is used only to look up an argument's metadata and constant value.
  const Scope scope_;
  const CallTree parameters_;
  const CallTree result_;
  std::vector<c10::Argument> arguments_;
  std::vector<Json> user_inputs_;
  std::vector<Json> user_outputs_;
  std::vector<std::pair<Value*, std::string>> non_dense_inputs_;
  std::map<std::pair<Value*, std::string>, Value*> attributes_;
  WeightNames weight_names_;
};

}  // namespace

IValue AddExportedMethod(torch::jit::Module& root, const std::string& name, const std::string& submodule, Json program,
                         StoredWeights& weights, c10::Device device) {
  return MethodBuilder(root, submodule, program, weights, device).AddAs(name);
}

}  // namespace ltn
