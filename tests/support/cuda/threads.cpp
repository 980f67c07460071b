// Runs a grid block by block. A block's threads are coroutines, and a barrier hands over to the next of them.
#include <cmath>
#include <cstdlib>
#include <ucontext.h>

struct Extents { unsigned x, y; };
Extents threadIdx, blockIdx, blockDim;

namespace {
constexpr int MOST = 1024, STACK = 1 << 16;
ucontext_t scheduler, contexts[MOST];
char stacks[MOST][STACK];
unsigned long long offered[2][MOST];
int exchanges[MOST], current, finished;
void (*kernel)(const void*);
const void* parameter;

void select(int thread) { current = thread, threadIdx = {thread % blockDim.x, thread / blockDim.x}; }
void start() { kernel(parameter), ++finished; }

void run_in_step(int threads, bool backwards) {
  for (int thread = 0; thread < threads; ++thread) {
    getcontext(&contexts[thread]);
    contexts[thread].uc_stack = {stacks[thread], 0, STACK}, contexts[thread].uc_link = &scheduler;
    makecontext(&contexts[thread], start, 0);
    exchanges[thread] = 0;
  }
  for (finished = 0; !finished;)
    for (int turn = 0; turn < threads; ++turn) {
      select(backwards ? threads - 1 - turn : turn);
      swapcontext(&scheduler, &contexts[current]);
    }
}
}  // namespace

void __syncthreads() { swapcontext(&contexts[current], &scheduler); }

unsigned long long exchanged(unsigned long long bits, int distance) {
  unsigned long long* side = offered[exchanges[current]++ % 2];
  side[current] = bits;
  __syncthreads();
  return side[current ^ distance];
}

double erfinv(double y) {
  if (!(std::fabs(y) < 1)) return std::fabs(y) == 1 ? y * INFINITY : NAN;
  double x = 0;
  for (int step = 0; step < 200; ++step) x -= (std::erf(x) - y) * std::exp(x * x) * std::sqrt(M_PI) / 2;
  return x;
}

// False if some threads left while others waited at a barrier. Every other block runs backwards, to expose races.
extern "C" bool run_grid(void (*entry)(const void*), const void* given, unsigned blocks, unsigned x, unsigned y, bool barriers) {
  kernel = entry, parameter = given, blockDim = {x, y};
  for (blockIdx = {0, 0}; blockIdx.x < blocks; ++blockIdx.x) {
    if (barriers) {
      run_in_step(x * y, blockIdx.x % 2);
      if (finished != int(x * y)) return false;
    } else {
      for (unsigned thread = 0; thread < x * y; ++thread) select(thread), kernel(parameter);
    }
  }
  return true;
}
