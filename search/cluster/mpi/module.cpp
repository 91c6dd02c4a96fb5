// No result is checked: by default, MPI ends the whole job with a message when a call fails.
#include <mpi.h>
#include <sched.h>

#include <list>
#include <vector>

#include "search/cluster/transport.hpp"

namespace tilesmith {
namespace {

constexpr int kTag = 0;

int count_ranks_on_own_cores(MPI_Comm node) {
  int size = 0;
  MPI_Comm_size(node, &size);
  cpu_set_t own{};
  if (::sched_getaffinity(0, sizeof own, &own) != 0) CPU_SET(0, &own);
  std::vector<cpu_set_t> all(size);
  MPI_Allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, node);
  int count = 0;
  for (cpu_set_t& cores : all) {
    CPU_AND(&cores, &cores, &own);
    count += CPU_COUNT(&cores) > 0 ? 1 : 0;
  }
  return count;
}

class MpiTransport final : public Transport {
 public:
  MpiTransport() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &seat_.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &seat_.size);
    MPI_Comm node = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, seat_.rank, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &seat_.rank_on_node);
    seat_.ranks_on_cores = count_ranks_on_own_cores(node);
    MPI_Comm_free(&node);
  }

  ~MpiTransport() override {
    for (Sending& sending : unsent_) MPI_Wait(&sending.request, MPI_STATUS_IGNORE);
    MPI_Finalize();
  }

  const Seat& seat() const override { return seat_; }

  void send(int to, std::string bytes) override {
    Sending& sending = unsent_.emplace_back(Sending{std::move(bytes)});
    MPI_Isend(sending.bytes.data(), static_cast<int>(sending.bytes.size()), MPI_BYTE, to, kTag,
              MPI_COMM_WORLD, &sending.request);
  }

  std::optional<Packet> poll() override {
    unsent_.remove_if([](Sending& sending) {
      int sent = 0;
      MPI_Test(&sending.request, &sent, MPI_STATUS_IGNORE);
      return sent != 0;
    });
    int arrived = 0, size = 0;
    MPI_Status status;
    // A probe that finds nothing fetches from the network, so the second can find what the first did not.
    for (int probes = 0; probes < 2 && arrived == 0; ++probes)
      MPI_Iprobe(MPI_ANY_SOURCE, kTag, MPI_COMM_WORLD, &arrived, &status);
    if (arrived == 0) return std::nullopt;
    MPI_Get_count(&status, MPI_BYTE, &size);
    Packet packet{status.MPI_SOURCE, std::string(size, '\0')};
    MPI_Recv(packet.bytes.data(), size, MPI_BYTE, packet.from, kTag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return packet;
  }

 private:
  struct Sending {
    std::string bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  Seat seat_;
  std::list<Sending> unsent_;
};

}  // namespace
}  // namespace tilesmith

tilesmith::Transport* tilesmith_open_mpi() {
  return new tilesmith::MpiTransport;
}
