// Follows the descriptors of cuDNN's graph interface. cudnnBackendExecute is only given a plan, which does
// not give its graph back. So each descriptor is copied as the program sets it.
#include <algorithm>
#include <mutex>
#include <span>
#include <unordered_map>

#include "tracer/injection/libraries/cudnn_graph.hpp"

namespace tilesmith::trace {
namespace {

using Descriptor = cudnnBackendDescriptor_t;

struct Descriptors {
  std::mutex mutex;
  std::unordered_map<Descriptor, std::shared_ptr<GraphPart>> parts;

  std::shared_ptr<GraphPart> find(Descriptor descriptor) const {
    const auto found = parts.find(descriptor);
    return found != parts.end() ? found->second : nullptr;
  }
};
Descriptors& descriptors = *new Descriptors;

template <class T>
std::vector<double> as_doubles(const void* elements, std::int64_t count) {
  return {static_cast<const T*>(elements), static_cast<const T*>(elements) + count};
}

std::vector<double> numbers_at(const void* elements, cudnnBackendAttributeType_t type, std::int64_t count) {
  switch (type) {
    case CUDNN_TYPE_INT64:
      return as_doubles<std::int64_t>(elements, count);
    case CUDNN_TYPE_FLOAT:
      return as_doubles<float>(elements, count);
    case CUDNN_TYPE_DOUBLE:
      return as_doubles<double>(elements, count);
    case CUDNN_TYPE_DATA_TYPE:
    case CUDNN_TYPE_CONVOLUTION_MODE:
    case CUDNN_TYPE_POINTWISE_MODE:
      return as_doubles<int>(elements, count);
    default:
      return {};
  }
}

void on_create(const CallArguments& arguments, CallFacts& /*facts*/) {
  const auto kind = arguments.at<cudnnBackendDescriptorType_t>(0);
  if (kind == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
    return;  // These hold addresses, and are made for each call.
  const std::lock_guard lock(descriptors.mutex);
  descriptors.parts[*arguments.at<Descriptor*>(1)] = std::make_shared<GraphPart>(GraphPart{kind});
}

/// Once it is destroyed, another thread can be given its address.
void before_destroy(const CallArguments& arguments) {
  const std::lock_guard lock(descriptors.mutex);
  descriptors.parts.erase(arguments.at<Descriptor>(0));
}

/// The configurations that a heuristic gives are for its graph, and so is a configuration's engine.
void on_get(const CallArguments& arguments, CallFacts& /*facts*/) {
  const auto* children = arguments.at<const Descriptor*>(5);
  if (arguments.at<cudnnBackendAttributeType_t>(2) != CUDNN_TYPE_BACKEND_DESCRIPTOR || children == nullptr)
    return;
  const auto* filled = arguments.at<const std::int64_t*>(4);
  const auto room = arguments.at<std::int64_t>(3);
  const std::lock_guard lock(descriptors.mutex);
  const auto parent = descriptors.find(arguments.at<Descriptor>(0));
  for (std::int64_t i = 0; parent && i < std::min(room, filled != nullptr ? *filled : room); ++i) {
    if (const auto child = descriptors.find(children[i])) child->work = parent->work;
  }
}

const CallFacts* work_of_plan(const CallArguments& arguments) {
  const std::lock_guard lock(descriptors.mutex);
  const auto plan = descriptors.parts.find(arguments.at<Descriptor>(1));
  return plan != descriptors.parts.end() ? plan->second->work : nullptr;
}

class OnSet {
 public:
  explicit OnSet(const Hook& hook)
      : create_(TILESMITH_SIBLING(hook, cudnnBackendCreateDescriptor)),
        get_(TILESMITH_SIBLING(hook, cudnnBackendGetAttribute)),
        destroy_(TILESMITH_SIBLING(hook, cudnnBackendDestroyDescriptor)) {}

  void operator()(const CallArguments& arguments, CallFacts& /*facts*/) const {
    const auto name = arguments.at<GraphPart::Name>(1);
    if (name >= CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS && name <= CUDNN_ATTR_VARIANT_PACK_WORKSPACE) return;
    const auto type = arguments.at<cudnnBackendAttributeType_t>(2);
    const auto count = arguments.at<std::int64_t>(3);
    const auto* elements = arguments.at<const void*>(4);
    const std::lock_guard lock(descriptors.mutex);
    const auto part = descriptors.find(arguments.at<Descriptor>(0));
    if (!part || elements == nullptr || count < 1) return;
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      part->numbers[name] = numbers_at(elements, type, count);
    } else {
      link(*part, name, {static_cast<const Descriptor*>(elements), static_cast<std::size_t>(count)});
    }
  }

 private:
  void link(GraphPart& part, GraphPart::Name name, std::span<const Descriptor> handles) const {
    std::vector<std::shared_ptr<const GraphPart>> children;
    for (const Descriptor handle : handles) {
      if (const auto child = descriptors.find(handle)) children.push_back(child);
    }
    if (children.empty()) return;
    if (name == CUDNN_ATTR_OPERATIONGRAPH_OPS) {
      part.work = lasting(graph_facts(children));
    } else if (children[0]->work == nullptr) {
      part.links[name] = children[0];
    } else if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) {
      part.work = lasting(as_computed_by(handles[0], *children[0]->work));
    } else if (name == CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH || name == CUDNN_ATTR_ENGINE_OPERATION_GRAPH ||
               name == CUDNN_ATTR_ENGINECFG_ENGINE) {
      part.work = children[0]->work;
    }
  }

  /// A graph of f32 does not say whether it may use TF32. The engine that the program chose does.
  CallFacts as_computed_by(Descriptor configuration, CallFacts facts) const {
    const auto f32_at = [&](std::string_view key) {
      const auto found = std::ranges::find_if(facts.all, [&](const CallFact& fact) {
        return fact.key == key && fact.word == std::string_view("f32");
      });
      return found != facts.all.end() ? &*found : nullptr;
    };
    CallFact* compute = f32_at("compute");
    const bool reads_f32 = f32_at("x_type") != nullptr || f32_at("a_type") != nullptr;
    if (compute != nullptr && reads_f32 && may_use_tf32() && uses_tensor_cores(configuration))
      compute->word = "tf32";
    return facts;
  }

  bool uses_tensor_cores(Descriptor configuration) const {
    Descriptor engine = nullptr;
    if (create_(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine) != CUDNN_STATUS_SUCCESS) return false;
    std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
    std::int64_t count = 0;
    const bool has_notes = get_(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                &count, &engine) == CUDNN_STATUS_SUCCESS &&
                           get_(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                notes.size(), &count, notes.data()) == CUDNN_STATUS_SUCCESS;
    destroy_(engine);
    const auto given = std::span(notes).first(has_notes ? std::min<std::size_t>(count, notes.size()) : 0);
    return std::ranges::count(given, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0;
  }

  decltype(&cudnnBackendCreateDescriptor) create_;
  decltype(&cudnnBackendGetAttribute) get_;
  decltype(&cudnnBackendDestroyDescriptor) destroy_;
};

}  // namespace

LibraryFunction cudnn_backend_function(const Hook& hook) {
  const std::string_view name = hook.name;
  if (name == "cudnnBackendCreateDescriptor") return {.is_work = false, .describe = on_create};
  if (name == "cudnnBackendDestroyDescriptor") return {.is_work = false, .prepare = before_destroy};
  if (name == "cudnnBackendGetAttribute") return {.is_work = false, .describe = on_get};
  if (name == "cudnnBackendSetAttribute") return {.is_work = false, .describe = OnSet(hook)};
  return {.look_up = work_of_plan};
}

}  // namespace tilesmith::trace
