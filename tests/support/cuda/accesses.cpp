// Watches a kernel's loads and stores. With -fsanitize=thread, g++ announces each one to the hooks at the end.
// It finds what a run of one thread at a time would get away with: foreign memory, and races between threads.
#include <array>
#include <cstdint>
#include <map>
#include <unordered_map>

struct Extents { unsigned x, y; };
struct Position { Extents thread, block, extents; } position_in_grid;
unsigned long long shared[512];

namespace accesses {
constexpr unsigned THREADS = 1024, SEVERAL = THREADS - 1, PAGE = 256;

// A visit is a period and a thread. A period lasts from one barrier of a block to the next; 0 is no visit.
struct Visits { unsigned read, written; };
struct Allocation { uintptr_t end; int device; };

std::map<uintptr_t, Allocation> allocations;
std::unordered_map<uintptr_t, std::array<Visits, PAGE>> pages;
std::array<Visits, sizeof shared> of_shared;
unsigned period, first_period, thread;
uintptr_t stack_top;
int device;
const char* fault;

void begin_grid(int on) { pages = {}, of_shared = {}, period = 0, device = on, fault = nullptr; }
void begin_block() { first_period = ++period; }

bool is_unordered(unsigned visit, bool spans_blocks) {
  if (visit / THREADS < first_period) return visit && spans_blocks;
  return visit / THREADS == period && visit % THREADS != thread;
}

void note(Visits& visits, bool writes, bool spans_blocks) {
  unsigned now = period * THREADS + thread;
  bool is_read_by_another = is_unordered(visits.read, spans_blocks);
  if (is_unordered(visits.written, spans_blocks) || (writes && is_read_by_another)) fault = "two threads race for one address";
  if (writes) visits.written = now;
  else if (!is_read_by_another) visits.read = now;
  else if (visits.read / THREADS == period) visits.read = period * THREADS + SEVERAL;
}

bool is_owned(uintptr_t start, uintptr_t end) {
  auto found = allocations.upper_bound(start);
  return found != allocations.begin() && (--found)->second.device == device && end <= found->second.end;
}

void watch(const void* address, uintptr_t size, bool writes) {
  uintptr_t start = uintptr_t(address), in_shared = start - uintptr_t(shared);
  if (start > uintptr_t(__builtin_frame_address(0)) && start < stack_top) return;
  if (start - uintptr_t(&position_in_grid) < sizeof position_in_grid) return;
  if (in_shared <= sizeof shared - size) {
    for (uintptr_t at = in_shared; at < in_shared + size; ++at) note(of_shared[at], writes, false);
  } else if (is_owned(start, start + size)) {
    Visits* page = nullptr;
    for (uintptr_t at = start; at < start + size; ++at) {
      if (!page || at % PAGE == 0) page = pages[at / PAGE].data();
      note(page[at % PAGE], writes, true);
    }
  } else {
    fault = "a thread reaches memory that is not its GPU's";
  }
}
}  // namespace accesses

#define HOOKS(size) \
  void __tsan_read##size(const void* address) { accesses::watch(address, size, false); } \
  void __tsan_write##size(const void* address) { accesses::watch(address, size, true); }

extern "C" {
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(const void* address, uintptr_t size) { accesses::watch(address, size, false); }
void __tsan_write_range(const void* address, uintptr_t size) { accesses::watch(address, size, true); }
void __tsan_volatile_read4(const void*) {}  // the status word, which lies on the host and may be raced for
void __tsan_volatile_write4(const void*) {}
void __tsan_init() {}

void allocated(uintptr_t start, uintptr_t size, int device) { accesses::allocations[start] = {start + size, device}; }
void freed(uintptr_t start) { accesses::allocations.erase(start); }
}
