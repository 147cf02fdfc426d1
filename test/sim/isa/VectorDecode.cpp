// Decodes the many encodings of vector arithmetic into steps that use the table in
// VectorOpcodes.cpp.
#include "test/sim/isa/Units.h"

#include <algorithm>

namespace ds4::sim {

using Operands = std::vector<Operand>;

std::optional<Word> findRelations(std::string_view predicate) {
  static const std::map<std::string_view, Word> relations = {
      {"lt", Less},           {"eq", Equal},           {"gt", Greater},
      {"le", Less | Equal},   {"ge", Greater | Equal}, {"lg", Less | Greater},
      {"ne", Less | Greater}, {"u", Unordered},        {"o", Less | Equal | Greater},
  };
  bool inverted = predicate != "ne" && removePrefix(predicate, "n");
  auto found = relations.find(predicate);
  if (found == relations.end())
    return std::nullopt;
  return inverted ? ~found->second : found->second;
}

/// Returns a step of vector arithmetic. `operands` are the result and then the sources.
static Result<Instruction> makeStep(std::string_view types, Compute compute,
                                    const Operands &operands) {
  if (operands.size() != types.size())
    return fail("unknown operands");
  Instruction step{.execute = executeVector, .compute = compute};
  step.result = withType(operands[0], typeOf(types[0]));
  for (size_t i = 1; i < operands.size(); ++i)
    step.sources[step.sourceCount++] = withType(operands[i], typeOf(types[i]));
  return step;
}

static Result<Instruction> makeStep(const VectorOpcode &opcode, const Operands &operands) {
  return makeStep(opcode.types, opcode.compute, operands);
}

Instruction makeMove(const Operand &result, const Operand &source) {
  const VectorOpcode &move = *findVectorOpcode(result.count == 2 ? "mov_b64" : "mov_b32");
  return *makeStep(move, {result, source});
}

/// Decodes `v_pk_*` as the plain opcode twice, on the halves or registers that the modifiers
/// select.
static Result<Steps> decodePacked(std::string_view name, Statement &statement) {
  const VectorOpcode *opcode = findVectorOpcode(name);
  if (!opcode)
    return Steps();
  bool halves = isNarrow(typeOf(opcode->types[0])), clamped = statement.take("clamp").has_value();
  if (clamped && !name.ends_with("f16") && !name.ends_with("f32"))
    return fail("unknown modifier 'clamp'");
  auto select = [&](Operand operand, Type type, int part) {
    operand = withType(operand, type);
    operand.count = 1;
    if (halves)
      operand.shift = 16 * part;
    else if (operand.isRegister())
      operand.reg += part;
    else
      operand.value >>= 32 * part;
    return operand;
  };
  std::vector<int> parts[] = {statement.takeList("op_sel", {0, 0, 0}),
                              statement.takeList("op_sel_hi", {1, 1, 1})};
  std::vector<int> negated[] = {statement.takeList("neg_lo", {0, 0, 0}),
                                statement.takeList("neg_hi", {0, 0, 0})};
  Steps steps;
  for (int part : {0, 1}) {
    Operands operands = {select(statement.operands[0], typeOf(opcode->types[0]), part)};
    operands[0].keepsRest = true;
    operands[0].clamped = clamped;
    if (name == "mov_b32") // Each part of the result has its own source.
      operands.push_back(select(statement.operands[1 + part], Type::U32, parts[0][part]));
    else
      for (size_t i = 0; i + 1 < statement.operands.size(); ++i) {
        Type type = typeOf(opcode->types[i + 1]);
        operands.push_back(select(statement.operands[i + 1], type, parts[part][i]));
        operands.back().negated = negated[part][i];
      }
    DS4_ASSIGN(steps.emplace_back(), makeStep(*opcode, operands));
  }
  return steps;
}

/// Decodes `v_fma_mix*`, which computes in f32, but whose operands may each be f16 or f32.
static Result<Steps> decodeMixed(std::string_view form, Statement &statement) {
  Operands operands = statement.operands;
  std::vector<int> isHigh = statement.takeList("op_sel", {0, 0, 0});
  std::vector<int> isHalf = statement.takeList("op_sel_hi", {0, 0, 0});
  std::string types = form == "_f32" ? "f" : "h";
  operands[0].shift = form == "hi_f16" ? 16 : 0;
  operands[0].keepsRest = true;
  operands[0].clamped = statement.take("clamp").has_value();
  for (size_t i = 0; i < 3; ++i) {
    types += isHalf[i] ? 'h' : 'f';
    operands[i + 1].shift = isHalf[i] && isHigh[i] ? 16 : 0;
  }
  DS4_ASSIGN(Instruction step, makeStep(types, findVectorOpcode("fma_f32")->compute, operands));
  return Steps{step};
}

/// Narrows `operands` to the bytes or halves that the SDWA modifiers and `op_sel` select.
static Status selectParts(Statement &statement, std::string_view types, Operands &operands) {
  auto select = [&](std::string_view modifier, Operand &operand) {
    std::optional<std::string> part = statement.take(modifier);
    if (part && *part != "DWORD") {
      operand.bits = part->starts_with("BYTE") ? 8 : 16;
      operand.shift = operand.bits * (part->back() - '0');
    }
  };
  select("dst_sel", operands[0]);
  for (size_t i = 1; i < operands.size(); ++i)
    select(fmt::format("src{}_sel", i - 1), operands[i]);
  if (std::optional<std::string> rest = statement.take("dst_unused")) {
    if (*rest == "UNUSED_SEXT")
      return fail("unknown modifier 'UNUSED_SEXT'");
    operands[0].keepsRest = *rest == "UNUSED_PRESERVE";
  }

  std::vector<int> isHigh = statement.takeList("op_sel");
  for (size_t i = 0; i < isHigh.size(); ++i) {
    // `op_sel` lists the sources first, and the result last.
    size_t index = i + 1 == isHigh.size() ? 0 : i + 1;
    if (!isHigh[i])
      continue;
    if (index >= types.size() || !isNarrow(typeOf(types[index])))
      return fail("unknown use of 'op_sel'");
    operands[index].shift = 16;
  }
  return {};
}

/// Appends the operands that an opcode implies, and returns the opcode's name in the table.
static std::string expand(std::string name, Statement &statement, Operands &operands,
                          const Isa &isa) {
  auto rename = [&](std::string_view from, std::string_view to) {
    bool found = name.starts_with(from);
    if (found)
      name.replace(0, from.size(), to);
    return found;
  };
  if (rename("fmac_", "fma_") || rename("mac_", "mad_") || rename("dot2c_", "dot2_") ||
      rename("dot4c_", "dot4_"))
    operands.push_back(operands[0]);
  rename("fmaak_", "fma_");
  rename("fmamk_", "fma_");
  rename("madak_", "mad_");
  rename("madmk_", "mad_");
  if (name == "cndmask_b32" && operands.size() == 3)
    operands.push_back(Operand::scalar(kVcc, isa.lanes / 32));
  if (name.starts_with("mbcnt_"))
    operands.push_back(Operand::vector(kLaneNumber));
  if (name.starts_with("bitop3_"))
    operands.push_back(Operand::constant(statement.takeNumber("bitop3")));
  if (name == "dot2_f32_f16" && isa.flushesInProducts())
    name += "_flush";
  if (name == "dot2_f32_f16") {
    // These choose the half of each source that the first and the second product take.
    std::vector<int> first = statement.takeList("op_sel", {0, 0, 0});
    std::vector<int> second = statement.takeList("op_sel_hi", {1, 1, 1});
    if (first[0] || first[1] || !second[0] || !second[1]) {
      operands.push_back(
          Operand::constant(first[0] | second[0] << 1 | first[1] << 2 | second[1] << 3));
      name += "_select";
    }
  }
  if (name == "dot4_i32_iu8") {
    constexpr std::string_view kBySigns[2][2] = {{"dot4_u32_u8", "dot4_i32_u8_i8"},
                                                 {"dot4_i32_i8_u8", "dot4_i32_i8"}};
    std::vector<int> isSigned = statement.takeList("neg_lo", {0, 0});
    name = kBySigns[isSigned[0]][isSigned[1]];
  }
  return name;
}

static Result<Steps> decodeComparison(std::string_view name, Statement &statement, const Isa &isa) {
  bool isScalar = statement.name.starts_with("s_"), writesExec = removePrefix(name, "x");
  size_t split = name.rfind('_');
  std::string_view predicate = name.substr(1, split - 1);
  std::optional<Word> relations = findRelations(predicate);
  const VectorOpcode *opcode =
      findVectorOpcode(fmt::format("cmp{}", relations ? name.substr(split) : name));
  if (!opcode)
    return Steps();

  Operands operands = statement.operands;
  Operand exec = Operand::scalar(kExec, isa.lanes / 32);
  bool namesResult = operands.size() == 3;
  if (!namesResult)
    operands.insert(operands.begin(), isScalar ? Operand::scalar(kScc) : exec);
  DS4_TRY(selectParts(statement, opcode->types, operands));
  if (relations)
    operands.push_back(Operand::constant(*relations));
  DS4_ASSIGN(Instruction step, makeStep(*opcode, operands));
  if (isScalar)
    step.result.type = Type::U32;
  Steps steps = {step};
  if (writesExec && namesResult)
    steps.emplace_back(step).result.reg = kExec;
  return steps;
}

static Result<Steps> decodePlain(std::string_view written, Statement &statement, const Isa &isa) {
  Operands operands = statement.operands;
  std::string name = expand(std::string(written), statement, operands, isa);
  const VectorOpcode *opcode = findVectorOpcode(name);
  if (!opcode)
    return Steps();
  if (statement.take("clamp")) {
    operands[0].clamped = opcode->types[0] == 'f' || opcode->types[0] == 'h';
    if (!operands[0].clamped)
      opcode = findVectorOpcode(name + "_clamp");
    if (!opcode)
      return fail("unknown modifier 'clamp'");
  }
  const VectorOpcode *carry = findVectorOpcode(name + "_carry");
  Operand carryResult;
  if (carry) {
    carryResult = operands[1];
    operands.erase(operands.begin() + 1);
  }
  // A 16-bit result clears the register's other half only on gfx9, in opcodes older than gfx9.
  bool isNewInGfx9 = opcode->types.size() > 3 || name == "add_i16" || name == "sub_i16";
  operands[0].keepsRest =
      isa.generation > 9 || (isNewInGfx9 && name.find("legacy") == std::string::npos);
  DS4_TRY(selectParts(statement, opcode->types, operands));

  Steps steps;
  DS4_ASSIGN(steps.emplace_back(), makeStep(*opcode, operands));
  if (carryResult.isRegister()) {
    operands[0] = carryResult;
    DS4_ASSIGN(steps.emplace_back(), makeStep(*carry, operands));
  }
  return steps;
}

Result<Steps> decodeVector(Statement &statement, const Isa &isa) {
  std::string_view name = statement.name;
  // Scalar instructions on floats use the vector table too.
  bool isFloat = name.find("_f32") != name.npos || name.find("_f16") != name.npos;
  if (!removePrefix(name, "v_s_") && !removePrefix(name, "v_") &&
      !(isFloat && removePrefix(name, "s_")))
    return Steps();
  if (removePrefix(name, "cmp"))
    return decodeComparison(name, statement, isa);
  if (removePrefix(name, "pk_"))
    return decodePacked(name, statement);
  if (removePrefix(name, "fma_mix"))
    return decodeMixed(name, statement);
  return decodePlain(name, statement, isa);
}

} // namespace ds4::sim
