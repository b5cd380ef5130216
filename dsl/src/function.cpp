#include <ruda/dsl/function.hpp>

#include <ruda/ir/message.hpp>

#include "support/format.hpp"
#include "tracer.hpp"

// A traced function is kept as a kernel whose last instruction is a `print` of its results.
namespace ruda {

using namespace detail;
using ir::Op;

namespace {

void copy_code(Tracer& tracer, const ir::Function& from, std::span<const ir::Id> code, std::vector<ir::Id>& renamed) {
  for (const ir::Id id : code) {
    const ir::Inst& inst = from[id];
    ir::Inst copy{inst.op, inst.type, inst.operands, inst.attrs, inst.text, inst.location};
    for (ir::Id& operand : copy.operands) operand = renamed[operand];
    renamed[id] = tracer.append_from(from, std::move(copy));
    for (const ir::Region& region : inst.regions) {
      tracer.open(renamed[id]);
      copy_code(tracer, from, region, renamed);
      tracer.close(renamed[id]);
    }
  }
}

void require_one_unit(const Tracer& tracer) {
  for (const ir::Inst& inst : tracer.function().insts) {
    const bool waits = inst.op == Op::sync_group || inst.op == Op::sync_plane || inst.effect() == ir::Effect::exchanges;
    if (inst.op == Op::return_ || inst.type.kind == ir::Kind::shared || waits)
      tracer.refuse("it runs for one value at a time, so it cannot return_, use Shared memory or wait for other units");
  }
}

void require_count(const Program& program, usize wanted, usize given, Where where) {
  if (given != wanted) trace::refuse(format("{} takes {} arguments, not {}", program.name(), wanted, given), where);
}

std::vector<AnyVal> fields_of(const std::vector<AnyItem>& items) {
  std::vector<AnyVal> fields;
  for (const AnyItem& item : items) fields.insert(fields.end(), item.fields().begin(), item.fields().end());
  return fields;
}

std::vector<AnyItem> items_of(std::span<const ItemType> types, std::span<const AnyVal> fields, Where where) {
  std::vector<AnyItem> items;
  for (const ItemType& type : types) {
    items.emplace_back(type, fields.first(type.fields().size()), where);
    fields = fields.subspan(type.fields().size());
  }
  return items;
}

}  // namespace

struct TracedFunction::Signature {
  std::vector<ItemType> parameters;
  std::vector<ItemType> results;
  std::vector<DType> parameter_fields;
  std::vector<DType> result_fields;
};

TracedFunction::TracedFunction(std::string name, std::span<const ItemType> parameters, const ItemBody& body,
                               Where where)
    : signature_(std::make_shared<Signature>()), program_(trace_program(std::move(name), {}, [&](Parameters& declared) {
        std::vector<AnyVal> arguments;
        for (const ItemType& type : parameters) {
          signature_->parameters.push_back(type);
          for (const ItemType::Field& field : type.fields()) {
            arguments.push_back(declared.value(field.dtype, "", where));
            signature_->parameter_fields.push_back(field.dtype);
          }
        }
        std::vector<Handle> results;
        std::string placeholders;
        for (const AnyItem& result : body(items_of(parameters, arguments, where))) {
          signature_->results.push_back(result.type());
          for (const AnyVal& field : result.fields()) {
            results.push_back(field.handle());
            signature_->result_fields.push_back(field.dtype());
            placeholders += "{}";
          }
        }
        require_one_unit(Tracer::at(where));
        if (results.size() > ir::max_print_values)
          trace::refuse(format("it gives {} scalars, but at most {} fit", results.size(), ir::max_print_values), where);
        trace::emit(Op::print, {}, results, where, {}, placeholders);
      }, where)) {}

TracedFunction::TracedFunction(std::string name, std::span<const DType> parameters, const ScalarBody& body, Where where)
    : TracedFunction(std::move(name), std::vector<ItemType>(parameters.begin(), parameters.end()),
                     [&](const std::vector<AnyItem>& arguments) {
                       const std::vector<AnyVal> results = body(fields_of(arguments));
                       return std::vector<AnyItem>(results.begin(), results.end());
                     }, where) {}

const TracedFunction::Signature& TracedFunction::signature() const {
  program_.function();
  return *signature_;
}

const std::vector<ItemType>& TracedFunction::parameter_types() const { return signature().parameters; }
const std::vector<ItemType>& TracedFunction::result_types() const { return signature().results; }
const std::vector<DType>& TracedFunction::parameters() const { return signature().parameter_fields; }
const std::vector<DType>& TracedFunction::results() const { return signature().result_fields; }

std::vector<AnyItem> TracedFunction::call(const std::vector<AnyItem>& arguments, Where where) const {
  require_count(program_, parameter_types().size(), arguments.size(), where);
  std::vector<AnyItem> converted;
  converted.reserve(arguments.size());
  for (usize i = 0; i < arguments.size(); ++i) converted.push_back(arguments[i].to(parameter_types()[i], where));
  return items_of(result_types(), (*this)(fields_of(converted), where), where);
}

std::vector<AnyVal> TracedFunction::operator()(std::span<const AnyVal> arguments, Where where) const {
  require_count(program_, parameters().size(), arguments.size(), where);
  const ir::Function& function = program_.function();
  Tracer& tracer = Tracer::at(where);
  std::vector<ir::Id> renamed(function.insts.size());
  for (usize i = 0; i < arguments.size(); ++i)
    renamed[i] = tracer.value(arguments[i].to(parameters()[i], where).handle());
  copy_code(tracer, function, std::span(function.body).first(function.body.size() - 1).subspan(arguments.size()),
            renamed);
  std::vector<AnyVal> values;
  for (const ir::Id result : function[function.body.back()].operands) {
    values.emplace_back(Adopt{}, tracer.handle(renamed[result]), function[result].type.dtype);
  }
  return values;
}

}  // namespace ruda
