#include "plugins/norm/problem.hpp"

#include <nlohmann/json.hpp>

namespace tilesmith::plugin::norm {

Problem parse_problem(const Json& json, const tilesmith_device& device) {
  const KeyReader keys(json);
  const auto kind = static_cast<Kind>(keys.choice("kind", kind_names()));
  const bool is_group = kind == Kind::group;
  const Problem p = {{keys, device},
                     kind,
                     keys.choice("layout", {"nchw", "nhwc"}) == 1,
                     keys.integer("rows", 1, max_elements),
                     keys.integer("columns"),
                     keys.integer("inner"),
                     is_group ? keys.integer("groups") : 1,
                     json.at("epsilon").get<double>(),
                     keys.boolean("scale"),
                     keys.boolean("bias"),
                     read_activation(keys)};
  if (!is_group && keys.has("groups")) keys.reject("groups", "is only for the kind group; remove it");
  if (!is_group && p.nhwc)
    keys.reject("layout",
                "is only for the kind group; for channels that come last, count each pixel as a row");
  if (p.columns % p.groups != 0)
    keys.reject("groups", fmt::format("must divide columns ({}), and {} does not", p.columns, p.groups));
  if (p.is_softmax() && (p.scale || p.bias))
    keys.reject(p.scale ? "scale" : "bias", "is not for a softmax; use a pointwise layer");
  if (!(p.epsilon >= 1e-30 && p.epsilon <= 1e30))
    keys.reject("epsilon", fmt::format("takes numbers from 1e-30 to 1e30, not {}", p.epsilon));
  check_buffer_size("x", {{"rows", p.rows}, {"columns", p.columns}, {"inner", p.inner}});
  return p;
}

}  // namespace tilesmith::plugin::norm
