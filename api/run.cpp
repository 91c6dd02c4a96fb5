#include <fmt/format.h>

#include "api/job.hpp"
#include "core/runtime/layer.hpp"
#include "reports/export/bundle.hpp"
#include "reports/export/code_text.hpp"

namespace tilesmith::api {

struct Run::State {
  exports::Bundle bundle;
};

struct Layer::State {
  std::shared_ptr<const exports::Layer> layer;
  runtime::Layer loaded;
};

struct Network::State {
  std::shared_ptr<const exports::Network> network;
  runtime::Network loaded;
};

namespace {

/// `run` allocates nothing, so it has room for this many.
constexpr std::size_t kMostArguments = 1024;

[[noreturn]] void refuse(const exports::Signature& layer, const std::string& why) {
  throw InputError(fmt::format("'{}': {}", layer.name, why));
}

void require_count(const exports::Signature& layer, const std::vector<exports::Parameter>& wanted,
                   const char* what, std::size_t given) {
  if (given == wanted.size()) return;
  const std::string names = exports::comma_list(wanted, [](const exports::Parameter& p) { return p.name; });
  refuse(layer, fmt::format("its {} are {{{}}}, but the call gives {}", what, names, given));
}

void check_status(const exports::Signature& layer, runtime::Status status) {
  using enum runtime::Status;
  if (status == ok) return;
  if (status == bad_weights) refuse(layer, runtime::last_weights_error());
  if (status == invalid_argument || status == unsupported_size || status == misaligned)
    refuse(layer, runtime::describe(status));
  const std::string code =
      status == cuda_error ? fmt::format(" (CUresult {})", runtime::last_driver_result()) : "";
  throw Error(fmt::format("'{}': {}{}", layer.name, runtime::describe(status), code));
}

std::uint64_t buffer_bits(const exports::Signature& layer, const exports::Parameter& buffer,
                          const Argument& given) {
  if (void* const* pointer = std::get_if<void*>(&given)) return runtime::bits_of(*pointer);
  const void* const* pointer = std::get_if<const void*>(&given);
  if (pointer == nullptr)
    refuse(layer, fmt::format("'{}' is a buffer; pass a pointer to it, not a number", buffer.name));
  if (is_output(buffer.role))
    refuse(layer, fmt::format("'{}' is written to; pass a pointer that is not const", buffer.name));
  return runtime::bits_of(*pointer);
}

std::uint64_t scalar_bits(const exports::Layer& layer, std::size_t place, const Argument& given) {
  const exports::Parameter& scalar = layer.inputs[place];
  const auto* whole = std::get_if<std::int64_t>(&given);
  const auto* real = std::get_if<double>(&given);
  if (whole == nullptr && real == nullptr)
    refuse(layer, fmt::format("'{}' is a scalar; pass a number, not a pointer", scalar.name));
  const auto bits =
      whole != nullptr ? encode_element(scalar.type, *whole) : encode_element(scalar.type, *real);
  if (bits && runtime::accepts(layer.info.inputs[place], *bits)) return *bits;
  refuse(layer, fmt::format("'{}' must be {}, but is {}", scalar.name,
                            bits ? scalar.accepted : "a value of type " + name_of(scalar.type),
                            whole != nullptr ? fmt::to_string(*whole) : fmt::to_string(*real)));
}

void require_size(const exports::Layer& layer, std::int64_t n) {
  if (n != 1 && layer.size.empty())
    refuse(layer, fmt::format("it has no dynamic size, so pass 1 and not {}", n));
}

/// For a call that gives one size.
Sizes without_length(const exports::Signature& part, std::int64_t n) {
  if (!part.length.empty())
    refuse(part, fmt::format("it has two dynamic sizes, so pass {{{}, {}}}", part.size, part.length));
  return {n, 1};
}

/// A layer or a network.
template <class Part>
const Part& part_named(const std::vector<Part>& all, const std::string& name, const char* kind,
                       const char* advice = "") {
  const Part* found = find_in(all, name, &Part::name);
  if (found == nullptr) {
    throw InputError(fmt::format("this run has no {} called '{}'; it has {}{}", kind, name,
                                 all.empty() ? "none" : exports::comma_list(all, &Part::name), advice));
  }
  if (found->inputs.size() > kMostArguments)
    refuse(*found, fmt::format("it has more than {} arguments; export it", kMostArguments));
  return *found;
}

std::vector<Tensor> tensors_of(const exports::Network& network, bool are_outputs) {
  std::vector<Tensor> tensors;
  for (std::size_t place = 0; place < network.ports.size(); ++place) {
    const Buffer& port = network.ports[place];
    if ((port.role == Role::out) != are_outputs) continue;
    const auto& [bytes, is_written, is_per_token] = network.info.ports[place];
    tensors.push_back({port.name, name_of(port.type), port.shape, bytes, is_per_token});
    if (is_per_token) tensors.back().shape.front() = 1;
  }
  return tensors;
}

}  // namespace

std::size_t Layer::workspace_size(std::int64_t n) const {
  return workspace_size(without_length(*state_->layer, n));
}

std::size_t Layer::workspace_size(Sizes sizes) const {
  require_size(*state_->layer, sizes.n);
  return state_->loaded.workspace_size({sizes.n, sizes.length});
}

Match Layer::match(std::int64_t n, std::size_t alignment) const {
  return match(without_length(*state_->layer, n), alignment);
}

Match Layer::match(Sizes sizes, std::size_t alignment) const {
  require_size(*state_->layer, sizes.n);
  return static_cast<Match>(state_->loaded.match({sizes.n, sizes.length}, alignment));
}

void Layer::run(std::int64_t n, std::span<const Argument> arguments, void* workspace, Stream stream) const {
  run(without_length(*state_->layer, n), arguments, workspace, stream);
}

void Layer::run(Sizes sizes, std::span<const Argument> arguments, void* workspace, Stream stream) const {
  const exports::Layer& layer = *state_->layer;
  require_size(layer, sizes.n);
  require_count(layer, layer.inputs, "arguments", arguments.size());
  std::uint64_t inputs[kMostArguments];
  for (std::size_t i = 0; i < arguments.size(); ++i)
    inputs[i] = layer.inputs[i].is_scalar ? scalar_bits(layer, i, arguments[i])
                                          : buffer_bits(layer, layer.inputs[i], arguments[i]);
  check_status(layer,
               state_->loaded.enqueue({sizes.n, sizes.length}, inputs, runtime::bits_of(workspace), stream));
}

std::vector<Tensor> Network::inputs() const {
  return tensors_of(*state_->network, /*are_outputs=*/false);
}

std::vector<Tensor> Network::outputs() const {
  return tensors_of(*state_->network, /*are_outputs=*/true);
}

std::int64_t Network::max_length() const {
  return state_->network->max_length;
}

std::size_t Network::workspace_size(std::int64_t batch) const {
  return workspace_size(without_length(*state_->network, batch));
}

std::size_t Network::workspace_size(Sizes sizes) const {
  return state_->loaded.workspace_size({sizes.n, sizes.length});
}

void Network::run(std::int64_t batch, std::span<const Argument> buffers, void* workspace,
                  Stream stream) const {
  run(without_length(*state_->network, batch), buffers, workspace, stream);
}

void Network::run(Sizes sizes, std::span<const Argument> buffers, void* workspace, Stream stream) const {
  const exports::Network& network = *state_->network;
  require_count(network, network.inputs, "buffers", buffers.size());
  std::uint64_t ports[kMostArguments];
  for (std::size_t i = 0; i < buffers.size(); ++i)
    ports[i] = buffer_bits(network, network.inputs[i], buffers[i]);
  check_status(network,
               state_->loaded.enqueue({sizes.n, sizes.length}, ports, runtime::bits_of(workspace), stream));
}

std::vector<std::string> Run::layers() const {
  return transformed(state_->bundle.layers, &exports::Layer::name);
}

std::vector<std::string> Run::networks() const {
  return transformed(state_->bundle.networks, &exports::Network::name);
}

bool Run::verified() const {
  return state_->bundle.is_verified();
}

std::vector<std::string> Run::notes() const {
  return state_->bundle.notes;
}

Layer Run::layer(const std::string& name, const std::vector<const void*>& weights, Stream stream) const {
  const exports::Layer& found = part_named(
      state_->bundle.layers, name, "winner",
      state_->bundle.networks.empty() ? "" : ". To load a layer that only networks run, name it in `only`");
  require_count(found, found.weights, "weights", weights.size());
  const auto made = std::make_shared<Layer::State>();
  made->layer = {state_, &found};
  check_status(found,
               runtime::catching_failures([&] { return made->loaded.set_up(found.info, weights, stream); }));
  return Layer(made);
}

Network Run::network(const std::string& name, const std::filesystem::path& weights, Stream stream) const {
  const exports::Network& found = part_named(state_->bundle.networks, name, "network");
  const std::filesystem::path file = weights.empty() ? found.weights_file.value_or("") : weights;
  const auto made = std::make_shared<Network::State>();
  made->network = {state_, &found};
  check_status(found, runtime::catching_failures([&] {
                 return made->loaded.set_up(found.info, file.empty() ? nullptr : file.c_str(), stream);
               }));
  return Network(made);
}

Run load(const std::filesystem::path& run, const LoadOptions& options) {
  const auto gather = [&] {
    const Environment environment =
        installed_environment({.cache_dir = options.cache_dir, .jobs = options.jobs});
    return Run::State{exports::gather_bundle(Store(run, Store::Access::read), "", options.only, environment)};
  };
  return Run(std::make_shared<Run::State>(run_job({}, gather).value()));
}

}  // namespace tilesmith::api
