// NCCL. Messages between two ranks match by their order alone, a send lasts until it is received,
// and the groups of a communicator run one after another.

#include <nccl.h>

#include <algorithm>
#include <utility>

#include "stand_in.h"

constexpr int MOST_RANKS = 16;

// From one rank to another, a chunk at a time. Messages are numbered from 1.
struct Channel {
  std::atomic<uint64_t> delivered, filled, total;
  // By whether it is the sender: the last message that it has waited for.
  std::atomic<uint64_t> awaited[2];
  char chunk[1 << 20];
};

struct Network {
  std::atomic<int> joined;
  Channel channels[MOST_RANKS][MOST_RANKS];
};

struct ncclComm {
  Network* network;
  CUcontext context;
  int rank, size;
  uint64_t queued[2][MOST_RANKS] = {};
  Point last;
};

struct Message {
  Channel* channel;
  bool is_send;
  uint64_t number, address, len, moved = 0;

  bool advance(CUcontext context) {
    if (channel->delivered + 1 != number) return channel->delivered >= number;
    channel->awaited[is_send] = number;
    const size_t bytes = std::min(len - moved, sizeof channel->chunk);
    if (bytes == 0 || (channel->filled == 0) != is_send) return false;
    char* own = on_device(context, address + moved, bytes);
    moved += bytes;
    if (is_send) {
      // The receiver has emptied the chunk, and cannot deliver this message before it is filled.
      memcpy(channel->chunk, own, bytes);
      channel->total = len;
      channel->filled = bytes;
      return false;
    }
    REQUIRE(channel->total == len, "a send of NCCL meets a receive of another size");
    memcpy(own, channel->chunk, bytes);
    channel->filled = 0;
    if (moved == len) channel->delivered = number;
    return moved == len;
  }
};

struct Group {
  ncclComm_t comm;
  CUstream stream;
  std::vector<Message> messages;
};
static thread_local Group* group;

const char* ncclGetErrorString(ncclResult_t) { return "invalid usage"; }
const char* ncclGetLastError(ncclComm_t) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = opaque<ncclUniqueId>(SharedFile::create(sizeof(Network)));
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
  CALL;
  if (size > MOST_RANKS) return ncclInvalidUsage;
  auto* network = static_cast<Network*>(opaque<SharedFile>(id).map());
  *comm = new ncclComm{network, current(), rank, size};
  network->joined++;
  call.wait([=] { return network->joined == size; });
  return ncclSuccess;
}

ncclResult_t ncclCommRegister(ncclComm_t comm, void* memory, size_t len, void** handle) {
  CALL;
  on_device(comm->context, uint64_t(*handle = memory), len);
  return ncclSuccess;
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void* handle) {
  CALL;
  on_device(comm->context, uint64_t(handle), 1);
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  group = new Group{};
  return ncclSuccess;
}

static ncclResult_t add(bool is_send, const void* memory, size_t len, ncclDataType_t type, int peer,
                        ncclComm_t comm, CUstream stream) {
  REQUIRE(group && type == ncclUint8 && len > 0, "that message of NCCL is not modelled");
  if (peer >= comm->size || peer == comm->rank) return ncclInvalidArgument;
  auto& channels = comm->network->channels;
  Channel* channel = is_send ? &channels[comm->rank][peer] : &channels[peer][comm->rank];
  group->comm = comm;
  group->stream = stream;
  group->messages.push_back({channel, is_send, ++comm->queued[is_send][peer], uint64_t(memory), len});
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* memory, size_t len, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add(true, memory, len, type, peer, comm, stream);
}

ncclResult_t ncclRecv(void* memory, size_t len, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add(false, memory, len, type, peer, comm, stream);
}

ncclResult_t ncclGroupEnd() {
  CALL;
  const std::shared_ptr<Group> closed(std::exchange(group, nullptr));
  const ncclComm_t comm = closed->comm;
  if (!comm) return ncclSuccess;
  comm->last = enqueue(closed->stream, [=, before = comm->last] {
    const auto is_stuck = [=](Message& message) { return !message.advance(comm->context); };
    auto& all = closed->messages;
    return before.reach() && std::count_if(all.begin(), all.end(), is_stuck) == 0;
  });
  oblige(comm->last, [=] {
    const auto is_awaited = [](Message& m) { return m.channel->awaited[!m.is_send] >= m.number; };
    return std::any_of(closed->messages.begin(), closed->messages.end(), is_awaited);
  });
  return ncclSuccess;
}
