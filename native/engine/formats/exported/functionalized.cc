// After `run_decompositions`, a custom operator that writes its arguments runs on copies. The node lists the tensors to
// copy as `_all_bases`, and describes each written argument `x` as a view of one: `_x_base_index`, and so on.
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "engine/formats/exported/refusals.h"
#include "engine/formats/exported/translator.h"

namespace ltn {
namespace {

class WrittenViews {
 public:
  WrittenViews(Emitter& emitter, const Scope& scope, Json node, std::map<std::string, Json> view_fields)
      : emitter_(emitter), scope_(scope), node_(node), view_fields_(std::move(view_fields)) {
    for (Value* base : scope.ReadAll(ViewField("_all_bases"))) {
      if (!IsTensor(base)) node.Fail("an operator writes to something that is no tensor");
      copies_.push_back(emitter.Call(aten::clone, {base}));
    }
  }

  const std::vector<Value*>& copies() const { return copies_; }

  Operand Argument(const std::string& name) {
    const std::string prefix = "_" + name;
    if (!view_fields_.contains(prefix + "_length")) return {View(prefix), {}};
    if (ViewField(prefix + "_length").Find("as_none")) return {emitter_.Constant({}), {}};
    Operand list;
    for (int64_t index = 0; index < ViewField(prefix + "_length")["as_int"].Int(); ++index) {
      list.items.push_back(View(c10::str(prefix, "_", index)));
    }
    return list;
  }

 private:
  Json ViewField(const std::string& name) const {
    if (!view_fields_.contains(name)) node_.Fail("an operator that writes its arguments lacks " + name);
    return view_fields_.at(name);
  }

  Value* Read(const std::string& name, const c10::TypePtr& type) {
    Value* value = emitter_.Fit(scope_.Read(ViewField(name)), type);
    if (value == nullptr) node_.Fail(name + " is no " + type->repr_str());
    return value;
  }

  Value* View(const std::string& prefix) {
    const Json index = ViewField(prefix + "_base_index");
    if (index.Find("as_none")) return emitter_.Constant({});
    if (static_cast<size_t>(index["as_int"].Int()) >= copies_.size()) node_.Fail(prefix + " has no base");
    Value* base = copies_[index["as_int"].Int()];
    const auto integer = [&](const char* part) { return Read(prefix + part, c10::IntType::get()); };
    const auto integers = [&](const char* part) { return Read(prefix + part, c10::ListType::ofInts()); };
    if (view_fields_.contains(prefix + "_storage_offset")) {
      return emitter_.Call(aten::as_strided,
                           {base, integers("_size"), integers("_stride"), integer("_storage_offset")});
    }
    if (!view_fields_.contains(prefix + "_slice_dim")) return base;
    return emitter_.Call(aten::slice, {base, integer("_slice_dim"), integer("_slice_start"), integer("_slice_end")});
  }

  Emitter& emitter_;
  const Scope& scope_;
  const Json node_;
  const std::map<std::string, Json> view_fields_;
  std::vector<Value*> copies_;
};

}  // namespace

void Translator::Functionalized(const Step& step) {
  const std::string target = step.At(0)["as_operator"].Text();
  const c10::FunctionSchema& schema = FindOperator(target);
  Step own{step.scope, step.node, {}, step.outputs};
  std::map<std::string, Json> view_fields;
  for (size_t index = 1; index < step.inputs.size(); ++index) {
    const std::string name = step.inputs[index]["name"].Text();
    schema.argumentIndexWithName(name) ? own.inputs.push_back(step.inputs[index])
                                       : void(view_fields.emplace(name, step.At(index)));
  }
  WrittenViews views(emitter_, step.scope, step.node, std::move(view_fields));
  OperatorCall call = ReadCall(own, target);
  for (size_t index = 0; index < call.operands.size(); ++index) {
    const c10::Argument& parameter = schema.arguments()[index];
    if (parameter.alias_info() && parameter.alias_info()->isWrite())
      call.operands[index] = views.Argument(parameter.name());
  }
  std::vector<Value*> results = Emit(step, std::move(call));
  if (results.empty()) results.push_back(emitter_.Constant({}));
  results.insert(results.end(), views.copies().begin(), views.copies().end());
  step.scope.Bind(step.outputs, results);
}

}  // namespace ltn
