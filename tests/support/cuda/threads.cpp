// Runs a grid block by block. A block's threads are coroutines, and a barrier hands over to the next of them.
#include <cmath>
#include <cstdlib>
#include <ucontext.h>

#include "accesses.cpp"

namespace {
constexpr int MOST = 512, STACK = 1 << 16;
ucontext_t scheduler, contexts[MOST];
char stacks[MOST][STACK];
unsigned long long offered[2][MOST];
int exchanges[MOST], current, finished, at_barrier;
void (*kernel)(const void*);
const void* parameter;

void select(int thread, const void* stack_top) {
  current = accesses::thread = thread, accesses::stack_top = uintptr_t(stack_top);
  position_in_grid.thread = {thread % position_in_grid.extents.x, thread / position_in_grid.extents.x};
}

void start() { kernel(parameter), ++finished; }
void give_way() { swapcontext(&contexts[current], &scheduler); }

void run_in_step(int threads) {
  for (int thread = 0; thread < threads; ++thread) {
    getcontext(&contexts[thread]);
    contexts[thread].uc_stack = {stacks[thread], 0, STACK}, contexts[thread].uc_link = &scheduler;
    makecontext(&contexts[thread], start, 0);
    exchanges[thread] = 0;
  }
  for (finished = 0; !finished;) {
    at_barrier = 0;
    for (int thread = 0; thread < threads; ++thread) {
      select(thread, stacks[thread] + STACK);
      swapcontext(&scheduler, &contexts[thread]);
    }
    if (at_barrier % threads || finished % threads) accesses::fault = "some threads miss a barrier or a shuffle";
    if (at_barrier) ++accesses::period;  // a shuffle orders no memory
  }
}
}  // namespace

void __syncthreads() { ++at_barrier, give_way(); }

unsigned long long exchanged(unsigned long long bits, int distance) {
  unsigned long long* side = offered[exchanges[current]++ % 2];
  side[current] = bits;
  give_way();
  return side[current ^ distance % 32];
}

double erfinv(double y) {
  if (!(std::fabs(y) < 1)) return std::fabs(y) == 1 ? y * INFINITY : NAN;
  double x = 0;
  for (int step = 0; step < 200; ++step) x -= (std::erf(x) - y) * std::exp(x * x) * std::sqrt(M_PI) / 2;
  return x;
}

// What went wrong, if anything.
extern "C" const char* run_grid(void (*entry)(const void*), const void* given, int device, unsigned blocks, unsigned x, unsigned y, bool barriers) {
  kernel = entry, parameter = given, position_in_grid.extents = {x, y};
  accesses::begin_grid(device);
  for (position_in_grid.block = {0, 0}; position_in_grid.block.x < blocks && !accesses::fault; ++position_in_grid.block.x) {
    accesses::begin_block();
    if (barriers) run_in_step(x * y);
    else for (unsigned thread = 0; thread < x * y; ++thread) select(thread, __builtin_frame_address(0)), kernel(parameter);
  }
  return accesses::fault;
}
