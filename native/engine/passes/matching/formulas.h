// Reads elementwise operators as the terms of a Formula.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "engine/kernels/elementwise/formula.h"
#include "engine/passes/matching/operands.h"

namespace ltn {

// For an operator of one tensor whose other arguments are constant. `node` may be null.
std::optional<Activation> ReadActivation(const Node* node);

class FormulaReader {
 public:
  // These are the formula's first inputs. Other constant tensors become inputs too, unless it `holds_constants`.
  FormulaReader(std::vector<Value*> first_inputs, bool holds_constants)
      : inputs(std::move(first_inputs)), holds_constants_(holds_constants) {}

  // Appends the node's terms. After it returns false, for an operator that is not understood, the reader is of no use.
  // A node that works in place is read as if it did not, so nothing else may see its target.
  bool Add(Node* node);

  Formula formula;
  std::vector<Value*> inputs;

 private:
  // These return the index of a term, or -1 if they or an operand failed.
  int Read(Node* node);
  int ReadPower(int base, const Value* exponent);
  int TermOf(Value* value);
  int Number(std::optional<double> number);
  int PerChannel(int of, const at::Tensor& vector);
  int Map(Activation activation, int operand);
  int Combine(Arithmetic kind, int left, int right);
  int Choose(int flags, int if_set, int otherwise);
  int Append(Term term);

  const bool holds_constants_;
  std::unordered_map<const Value*, int> terms_;
};

}  // namespace ltn
