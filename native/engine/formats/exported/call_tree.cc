#include "engine/formats/exported/call_tree.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "engine/formats/exported/refusals.h"
#include "engine/wire/describe.h"

namespace ltn {
namespace {

using c10::IValue;
using c10::TypePtr;

Json CallSignatureOf(Json graph_module) {
  const std::vector<Json> modules = graph_module["module_call_graph"].Items();
  if (modules.empty()) graph_module.Fail("it does not say how it is called");
  return modules[0]["signature"];
}

void RequireDistinctSteps(const CallTree& tree) {
  std::set<std::string> seen;
  for (const IValue& step : tree.steps) {
    if (step.isString() != tree.steps[0].isString()) {
      throw Unsupported("it has a dict whose keys are neither all strings nor all integers. Export it with such keys.");
    }
    if (!seen.insert(c10::str(step)).second) throw Damaged(c10::str("its call names ", step, " twice"));
  }
  if (tree.steps.size() != tree.children.size()) throw Damaged("its call has more or fewer names than values");
}

std::string LastPart(const std::string& dotted) { return dotted.substr(dotted.rfind('.') + 1); }

// Reads what torch.utils._pytree.treespec_dumps wrote. That is JSON in a string, and so is each node's `context`.
class SpecReader {
 public:
  explicit SpecReader(Json graph_module) : named_tuples_(graph_module.Find("treespec_namedtuple_fields")) {}

  CallTree ReadSpec(Json text) {
    const JsonDocument spec("its call spec", text.Text());
    const std::vector<Json> parts = spec.root().Items();
    if (parts.size() != 2 || parts[0].Int() != 1) spec.root().Fail("its call spec has an unknown version");
    return Read(parts[1], 0);
  }

 private:
  CallTree Read(Json node, size_t depth) {
    RequireWithin(depth, kMaxNesting, "levels of containers");
    const auto type = node.Find("type");
    if (!type) return {CallTree::kLeaf, leaves_++, {}, {}, {}};
    CallTree tree{CallTree::kSequence, 0, LastPart(type->Text()), {}, {}};
    for (const Json child : node["children_spec"].Items()) tree.children.push_back(Read(child, depth + 1));
    if (const auto context = node.Find("context")) ReadNames(*context, tree);
    for (size_t index = 0; tree.kind == CallTree::kSequence && index < tree.children.size(); ++index) {
      tree.steps.emplace_back(static_cast<int64_t>(index));
    }
    RequireDistinctSteps(tree);
    return tree;
  }

  // A user's registered class may have any context. It is treated as a sequence unless the context names its children.
  void ReadNames(Json context, CallTree& tree) const {
    if (tree.name == "defaultdict") return ReadKeys(context["dict_context"], tree);
    if (!context.IsText()) return;
    if (tree.name == "namedtuple") return ReadNamedTuple(context.Text(), tree);
    const bool is_dict = tree.name == "dict" || tree.name == "OrderedDict";
    try {
      const JsonDocument names("the keys of a container", context.Text());
      const std::vector<Json> items = names.root().Items();
      const auto all_text = [](const std::vector<Json>& each) { return std::ranges::all_of(each, &Json::IsText); };
      if (is_dict || (items.size() == tree.children.size() && all_text(items))) return ReadKeys(names.root(), tree);
      if (items.size() != 2 || items[0].Items().size() != tree.children.size()) return;
      // A dataclass lists the fields that had values, and then those that were None.
      const std::vector<IValue> present = ReadTexts(items[0]), absent = ReadTexts(items[1]);
      tree.kind = CallTree::kRecord;
      tree.steps = present;
      tree.steps.insert(tree.steps.end(), absent.begin(), absent.end());
      tree.children.resize(tree.steps.size(), {CallTree::kAbsent, 0, {}, {}, {}});
    } catch (const Failure&) {
      if (is_dict) throw Unsupported("it has a dict whose keys are not strings or integers. Export it with such keys.");
    }
  }

  static std::vector<IValue> ReadTexts(Json list) {
    return c10::fmap(list.Items(), [](Json each) { return IValue(each.Text()); });
  }

  static void ReadKeys(Json keys, CallTree& tree) {
    tree.steps =
        c10::fmap(keys.Items(), [](Json key) { return key.IsText() ? IValue(key.Text()) : IValue(key.Int()); });
    tree.kind = CallTree::kDict;
  }

  void ReadNamedTuple(const std::string& name, CallTree& tree) const {
    if (!named_tuples_) return;
    for (const auto& [known, definition] : named_tuples_->Members()) {
      if (known != name) continue;
      tree = {CallTree::kRecord, 0, LastPart(name), ReadTexts(definition["field_names"]), std::move(tree.children)};
    }
  }

  const std::optional<Json> named_tuples_;
  size_t leaves_ = 0;
};

}  // namespace

CallTree ReadParameterTree(Json graph_module) {
  const Json signature = CallSignatureOf(graph_module);
  const CallTree both = SpecReader(graph_module).ReadSpec(signature["in_spec"]);
  if (both.children.size() != 2 || both.children[0].kind != CallTree::kSequence ||
      both.children[1].kind != CallTree::kDict || std::ranges::any_of(both.children[1].steps, &IValue::isInt)) {
    signature.Fail("its call spec is not one of arguments and keywords");
  }
  const auto stored = signature.Find("forward_arg_names");
  const std::vector<Json> names = stored ? stored->Items() : std::vector<Json>();
  CallTree parameters{CallTree::kRecord, 0, {}, {}, both.children[0].children};
  for (size_t index = 0; index < parameters.children.size(); ++index) {
    parameters.steps.emplace_back(index < names.size() ? names[index].Text() : "arg" + std::to_string(index));
  }
  const CallTree& keywords = both.children[1];
  parameters.steps.insert(parameters.steps.end(), keywords.steps.begin(), keywords.steps.end());
  parameters.children.insert(parameters.children.end(), keywords.children.begin(), keywords.children.end());
  RequireDistinctSteps(parameters);
  return parameters;
}

CallTree ReadResultTree(Json graph_module) {
  return SpecReader(graph_module).ReadSpec(CallSignatureOf(graph_module)["out_spec"]);
}

size_t CallTree::CountLeaves() const {
  size_t count = kind == kLeaf;
  for (const CallTree& child : children) count += child.CountLeaves();
  return count;
}

TypePtr CallTree::TypeWith(const std::vector<TypePtr>& leaves) const {
  if (kind == kLeaf) return leaves[leaf];
  if (kind == kAbsent) return c10::NoneType::get();
  const std::vector<TypePtr> types = c10::fmap(children, [&](const CallTree& child) { return child.TypeWith(leaves); });
  if (kind == kSequence) return c10::TupleType::create(types);
  const TypePtr first = types.empty() ? TypePtr(c10::TensorType::get()) : types[0];
  const bool alike = std::ranges::all_of(types, [&](const TypePtr& type) { return *type == *first; });
  if (!steps.empty() && steps[0].isInt()) {
    return c10::DictType::create(c10::IntType::get(), alike ? first : c10::UnionType::create(types));
  }
  if (kind == kDict && alike) return c10::DictType::create(c10::StringType::get(), first);

  const std::vector<std::string> fields = c10::fmap(steps, [](const IValue& step) { return step.toStringRef(); });
  std::string type_name = name;
  if (name == "dict" || name == "OrderedDict" || name == "defaultdict" || name.empty()) {
    type_name = "{" + c10::Join(", ", fields) + "}";
    std::ranges::replace(type_name, '.', '_');
  }
  return c10::TupleType::createNamed(c10::QualifiedName(type_name), fields, types);
}

void CallTree::Unpack(Value* whole, const std::vector<TypePtr>& types, std::vector<Value*>& leaves) const {
  if (kind == kLeaf) leaves[leaf] = whole;
  if (children.empty()) return;
  Graph& graph = *whole->owningGraph();
  Node* fields = whole->type()->cast<c10::TupleType>() ? graph.insertNode(graph.createTupleUnpack(whole)) : nullptr;
  for (size_t index = 0; index < children.size(); ++index) {
    Value* item = fields ? fields->output(index) : graph.insert(aten::__getitem__, {whole, steps[index]});
    const TypePtr type = children[index].TypeWith(types);
    children[index].Unpack(*item->type() == *type ? item : graph.insertUncheckedCast(item, type), types, leaves);
  }
}

Value* CallTree::Build(Graph& graph, const std::vector<TypePtr>& types, const std::vector<Value*>& leaves) const {
  if (kind == kLeaf) return leaves[leaf];
  if (kind == kAbsent) return graph.insertConstant(IValue());
  const std::vector<Value*> items =
      c10::fmap(children, [&](const CallTree& child) { return child.Build(graph, types, leaves); });
  const TypePtr type = TypeWith(types);
  if (const auto tuple = type->cast<c10::TupleType>()) {
    return graph.insertNode(graph.createTuple(items, tuple->schema() ? tuple : nullptr))->output();
  }
  const std::vector<Value*> keys = c10::fmap(steps, [&](const IValue& step) { return graph.insertConstant(step); });
  return graph.insertNode(graph.createDict(type->containedType(0), type->containedType(1), keys, items))->output();
}

IValue CallTree::Describe() const {
  if (kind == kLeaf) return Record({{"kind", "leaf"}, {"index", static_cast<int64_t>(leaf)}});
  c10::impl::GenericList present(c10::AnyType::get()), described(c10::AnyType::get());
  for (size_t index = 0; index < children.size() && children[index].kind != kAbsent; ++index) {
    present.push_back(steps[index]);
    described.push_back(children[index].Describe());
  }
  const char* kind_name = kind == kSequence ? "sequence" : kind == kDict ? "dict" : "record";
  return Record({{"kind", kind_name}, {"name", name}, {"steps", present}, {"children", described}});
}

}  // namespace ltn
