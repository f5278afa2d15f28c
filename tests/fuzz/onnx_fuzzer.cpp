#include <onnx/onnx_pb.h>

#include <cstring>
#include <fstream>

#include "frontend/frontend.h"
#include "frontend/onnx/importer.h"
#include "ir/verifier.h"
#include "tests/fuzz/harness.h"

namespace netrun::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

/// A field that is set.
struct Slot {
  Message* message;
  const FieldDescriptor* field;
};

void find_slots(Message& message, std::vector<Slot>& slots) {
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    slots.push_back({&message, field});
    if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) continue;
    if (!field->is_repeated()) find_slots(*reflection.MutableMessage(&message, field), slots);
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i)
      find_slots(*reflection.MutableRepeatedMessage(&message, field, i), slots);
  }
}

/// Changes one field of a model. What it puts in comes from this model or from the one before it.
class Mutation {
 public:
  Mutation(::onnx::ModelProto& model, ::onnx::ModelProto& earlier, Random& random) : random_(random) {
    find_slots(model, slots_);
    find_slots(random.one_in(2) && earlier.has_graph() ? earlier : model, donors_);
  }

  void apply() {
    const auto [message, field] = random_.pick(slots_);
    const auto& reflection = *message->GetReflection();
    if (!field->is_repeated()) {
      if (random_.one_in(12)) return reflection.ClearField(message, field);
      return change(*message, field);
    }
    // An item is added, removed, moved, or replaced.
    const int size = reflection.FieldSize(*message, field);
    const std::size_t choice = random_.below(6);
    if (choice > 1) add(*message, field);
    const int last = reflection.FieldSize(*message, field) - 1;
    reflection.SwapElements(message, field, static_cast<int>(random_.below(size)), last);
    if (choice == 0 || choice > 3) reflection.RemoveLast(message, field);
  }

 private:
  /// The same field of any message that has it.
  const Message& donor(const Message& message, const FieldDescriptor* field) {
    std::vector<const Message*> messages{&message};
    for (const Slot& slot : donors_) {
      if (slot.field == field) messages.push_back(slot.message);
    }
    return *random_.pick(messages);
  }

  /// Raw elements often are the axes or extents of a node.
  std::string with_other_element(std::string bytes) {
    const std::int64_t integer = random_.integer_for(0);
    const auto real = static_cast<float>(random_.real());
    const std::size_t size = random_.one_in(3) ? sizeof real : sizeof integer;
    if (bytes.size() < size) return mutate_bytes(bytes);
    std::memcpy(&bytes[random_.below(bytes.size() / size) * size],
                size == sizeof real ? static_cast<const void*>(&real) : &integer, size);
    return bytes;
  }

  void change(Message& message, const FieldDescriptor* field) {
    const auto& reflection = *message.GetReflection();
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return reflection.SetInt32(&message, field, static_cast<int>(random_.below(19)));
      case FieldDescriptor::CPPTYPE_INT64:
        return reflection.SetInt64(&message, field, random_.integer_for(reflection.GetInt64(message, field)));
      case FieldDescriptor::CPPTYPE_FLOAT:
        return reflection.SetFloat(&message, field, static_cast<float>(random_.real()));
      case FieldDescriptor::CPPTYPE_ENUM: {
        const auto& values = *field->enum_type();
        return reflection.SetEnum(&message, field,
                                  values.value(static_cast<int>(random_.below(values.value_count()))));
      }
      case FieldDescriptor::CPPTYPE_STRING: {
        const std::string own = reflection.GetString(message, field);
        return reflection.SetString(&message, field,
                                    field->name() == "raw_data" ? with_other_element(own)
                                    : random_.one_in(4) ? mutate_bytes(own)
                                                        : reflection.GetString(donor(message, field), field));
      }
      case FieldDescriptor::CPPTYPE_MESSAGE: {
        const auto copy = copy_of(reflection.GetMessage(donor(message, field), field));
        return reflection.MutableMessage(&message, field)->CopyFrom(*copy);
      }
      default:
        return;
    }
  }

  void add(Message& message, const FieldDescriptor* field) {
    const auto& reflection = *message.GetReflection();
    const Message& other = donor(message, field);
    const auto item = static_cast<int>(random_.below(reflection.FieldSize(other, field)));
    switch (field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return reflection.AddInt32(&message, field, static_cast<int>(random_.integer_for(0)));
      case FieldDescriptor::CPPTYPE_INT64:
        return reflection.AddInt64(&message, field,
                                   random_.integer_for(reflection.GetRepeatedInt64(other, field, item)));
      case FieldDescriptor::CPPTYPE_FLOAT:
        return reflection.AddFloat(&message, field, static_cast<float>(random_.real()));
      case FieldDescriptor::CPPTYPE_STRING:
        return reflection.AddString(
            &message, field, random_.one_in(6) ? "" : reflection.GetRepeatedString(other, field, item));
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return reflection.AddAllocatedMessage(
            &message, field, copy_of(reflection.GetRepeatedMessage(other, field, item)).release());
      default:
        return;
    }
  }

  static std::unique_ptr<Message> copy_of(const Message& message) {
    std::unique_ptr<Message> copy(message.New());
    copy->CopyFrom(message);
    return copy;
  }

  Random& random_;
  std::vector<Slot> slots_;
  std::vector<Slot> donors_;
};

}  // namespace

/// The model lies in the working directory, beside the only external data that it may name. What the importer
/// writes is then compiled, as `netrun run` would.
void read(std::string_view input) {
  std::ofstream("fuzzed.onnx", std::ios::binary) << input;
  static const io::Confinement confinement(std::vector<std::string>{"."});
  onnx::Imported imported;
  netrun_import_onnx("fuzzed.onnx", "fuzzed.net", {}, confinement, imported);
  frontend::Options options{.confinement = confinement};
  if (!imported.weights.empty()) options.weight_tensors = imported.weights;
  ir::verify(frontend::compile_string(imported.script, options, "fuzzed.net").graph);
}

std::string mutate(std::string input, Random& random) {
  static ::onnx::ModelProto earlier;
  ::onnx::ModelProto model;
  if (!model.ParseFromString(input) || !model.has_graph()) return mutate_bytes(std::move(input));
  Mutation(model, earlier, random).apply();
  if (random.one_in(16)) earlier = model;
  return model.SerializeAsString();
}

}  // namespace netrun::fuzz
