// CUDA C's vocabulary on the host, so that g++ can compile a kernel's source as it is. `threads.cpp` runs it.
#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ extern
#define UNWATCHED __attribute__((no_sanitize("thread")))

struct Extents { unsigned x, y; };
struct Position { Extents thread, block, extents; };
extern Position position_in_grid;
#define threadIdx position_in_grid.thread
#define blockIdx position_in_grid.block
#define blockDim position_in_grid.extents

extern "C" void __tsan_read_range(void* address, long size);
void __syncthreads();
unsigned long long exchanged(unsigned long long bits, int distance);
double erfinv(double y);

template <class T> T __shfl_xor_sync(unsigned, T value, int distance) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = exchanged(bits, distance);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

// One thread runs at a time, so these are atomic as they stand. Like reads, they race only with plain writes.
template <class T> UNWATCHED T atomicAdd(T* address, T value) {
  __tsan_read_range(address, sizeof(T));
  T old = *address;
  *address += value;
  return old;
}

template <class T> UNWATCHED T atomicCAS(T* address, T expected, T value) {
  __tsan_read_range(address, sizeof(T));
  T old = *address;
  if (old == expected) *address = value;
  return old;
}

inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }

#define FUNCTION(name) template <class T, class... More> T name(T x, More... more) { \
  if constexpr (sizeof(T) == 4) return __builtin_##name##f(x, more...); else return __builtin_##name(x, more...); }
FUNCTION(sqrt) FUNCTION(exp) FUNCTION(expm1) FUNCTION(log) FUNCTION(log1p) FUNCTION(log2) FUNCTION(log10) FUNCTION(cbrt)
FUNCTION(tanh) FUNCTION(erf) FUNCTION(lgamma) FUNCTION(tgamma) FUNCTION(sin) FUNCTION(cos) FUNCTION(tan) FUNCTION(asin)
FUNCTION(acos) FUNCTION(atan2) FUNCTION(floor) FUNCTION(ceil) FUNCTION(trunc) FUNCTION(rint) FUNCTION(fabs) FUNCTION(fmod)
FUNCTION(pow)

template <class Parameter> Parameter parameter_of(void (*)(Parameter));
#define ENTRY \
  typedef decltype(parameter_of(kernel)) Parameter; \
  extern "C" UNWATCHED void entry(const Parameter* parameter) { kernel(*parameter); } \
  extern "C" int parameter_bytes() { return sizeof(Parameter); }
