#include "core/worker/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <nlohmann/json.hpp>

namespace tilesmith {

bool Channel::transfer(Direction direction, void* data, std::size_t size, const Patience& patience) {
  constexpr int kSliceMs = 20;
  const bool out = direction == Direction::out;
  auto* next = static_cast<char*>(data);
  while (size > 0) {
    const ssize_t moved = out ? ::send(socket_.get(), next, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                              : ::recv(socket_.get(), next, size, MSG_DONTWAIT);
    if (moved > 0) {
      next += moved;
      size -= static_cast<std::size_t>(moved);
      continue;
    }
    if (moved == 0 || (errno != EAGAIN && errno != EINTR)) return false;
    if (patience) patience();
    pollfd ready{.fd = socket_.get(), .events = static_cast<short>(out ? POLLOUT : POLLIN)};
    ::poll(&ready, 1, patience ? kSliceMs : -1);
  }
  return true;
}

bool Channel::send(const Json& message, const Patience& patience) {
  std::string bytes;
  Json::to_cbor(message, bytes);
  std::uint64_t size = bytes.size();
  return transfer(Direction::out, &size, sizeof size, patience) &&
         transfer(Direction::out, bytes.data(), size, patience);
}

bool Channel::receive(Json& message, const Patience& patience) {
  std::uint64_t size = 0;
  if (!transfer(Direction::in, &size, sizeof size, patience)) return false;
  std::string bytes(size, '\0');
  if (!transfer(Direction::in, bytes.data(), size, patience)) return false;
  message = Json::from_cbor(bytes);
  return true;
}

}  // namespace tilesmith
