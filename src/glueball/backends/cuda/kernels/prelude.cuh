// What every kernel begins with. It includes no header, so NVRTC needs no toolkit and is done in milliseconds.

typedef signed char int8;
typedef short int16;
typedef int int32;
typedef long long int64;
typedef unsigned char uint8;
typedef unsigned short uint16;
typedef unsigned uint32;
typedef unsigned long long uint64;
typedef float float32;
typedef double float64;
struct float16 { uint16 bits; };  // only ever moved and converted

#define INLINE __device__ __forceinline__
#define MOST_THREADS 512
#define INFINITE __int_as_float(0x7f800000)

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700  // CUDA 12 still serves GPUs that know no such parameters
#undef __grid_constant__
#define __grid_constant__
#endif

#ifdef __CUDACC_RTC__
INLINE float32 widened(float16 x) { float32 y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x.bits)); return y; }
INLINE float16 halved(float32 x) { float16 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y.bits) : "f"(x)); return y; }
INLINE float16 halved(float64 x) { float16 y; asm("cvt.rn.f16.f64 %0, %1;" : "=h"(y.bits) : "d"(x)); return y; }
#else
INLINE float32 widened(float16 x) { return __builtin_bit_cast(_Float16, x); }
template <class T> INLINE float16 halved(T x) { return __builtin_bit_cast(float16, _Float16(x)); }
#endif

// Neighbouring elements, which move in loads and stores of up to 16 bytes.
template <class T, int N> struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Pack { T at[N]; };

// A divisor is three numbers: itself, and the multiplier and shift that stand for it below 2^31.
INLINE int32 quotient(int32 n, const int32* divisor) { return (__umulhi(n, divisor[1]) + uint32(n)) >> divisor[2]; }
INLINE int64 quotient(int64 n, const int64* divisor) { return n / divisor[0]; }

// Takes the position along one axis out of a flat index.
template <class Index> INLINE Index peel(Index& rest, const Index* extent) {
  Index above = quotient(rest, extent), position = rest - above * extent[0];
  rest = above;
  return position;
}

INLINE void report(char* status, int32 code) {
  volatile int32* word = (int32*)status;
  if (!*word) *word = code;
}

// A wrong index is reported, and stands for 0.
INLINE int64 checked_index(int64 index, int64 bound, char* status, int32 code) {
  if (uint64(index) < uint64(bound)) return index;
  report(status, code);
  return 0;
}

// The lowest integer over -1 wraps, as all integer arithmetic does.
template <class T> INLINE T checked_divide(T a, T b, char* status, int32 code) {
  if (b == 0) report(status, code);
  return b == 0 ? T(0) : b < 0 && b == T(-1) ? T(0 - uint64(a)) : T(a / b);
}

template <class T> INLINE T with_divisor_sign(T rest, T b) { return rest != 0 && (rest < 0) != (b < 0) ? T(rest + b) : rest; }
template <class T> INLINE T integer_modulo(T a, T b) { return b == 0 || (b < 0 && b == T(-1)) ? T(0) : with_divisor_sign(T(a % b), b); }

template <class T> INLINE T integer_power(T base, T exponent) {
  if (exponent < 0) return base == 1 || base == T(-1) ? (exponent & 1 ? base : T(1)) : T(0);
  uint64 result = 1, square = base;
  for (uint64 bits = exponent; bits; bits >>= 1, square *= square)
    if (bits & 1) result *= square;
  return T(result);
}

// The four ways to fold. NaN wins.
struct add { template <class T> INLINE T operator()(T a, T b) const { return T(a + b); } };
struct multiply { template <class T> INLINE T operator()(T a, T b) const { return T(a * b); } };
struct maximum { template <class T> INLINE T operator()(T a, T b) const { return a > b || a != a ? a : b; } };
struct minimum { template <class T> INLINE T operator()(T a, T b) const { return a < b || a != a ? a : b; } };

INLINE void add_at(float32* address, float32 value) { atomicAdd(address, value); }
INLINE void add_at(float64* address, float64 value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600  // which has no atomic sum of doubles
  uint64 *bits = (uint64*)address, seen = *bits, expected;
  do {
    expected = seen;
    seen = atomicCAS(bits, expected, uint64(__double_as_longlong(__longlong_as_double(expected) + value)));
  } while (seen != expected);
#else
  atomicAdd(address, value);
#endif
}
template <class T> INLINE void add_at(T* address, T value) {
  if constexpr (sizeof(T) == 8) {
    atomicAdd((uint64*)address, uint64(value));
  } else if constexpr (sizeof(T) == 4) {
    atomicAdd((uint32*)address, uint32(value));
  } else {  // a narrow integer is changed inside its word, and must not carry into its neighbour
    uint32* word = (uint32*)(uint64(address) & ~3ull);
    uint32 shift = 8 * (uint64(address) & 3), mask = ((1u << 8 * sizeof(T)) - 1) << shift, seen = *word, expected;
    do {
      expected = seen;
      seen = atomicCAS(word, expected, (expected & ~mask) | ((expected + (uint32(value) << shift)) & mask));
    } while (seen != expected);
  }
}

// Folds a value among the threads that share threadIdx.y, a power of two of them. All get the result.
template <class T, class Fold> INLINE T across_x(T value, Fold fold, uint64* shared) {
  for (int32 distance = (blockDim.x < 32 ? blockDim.x : 32) / 2; distance; distance /= 2)
    value = fold(value, T(__shfl_xor_sync(~0u, +value, distance)));
  if (blockDim.x <= 32) return value;
  int32 warps = blockDim.x / 32;
  T* team = (T*)shared + threadIdx.y * warps;
  __syncthreads();
  if (threadIdx.x % 32 == 0) team[threadIdx.x / 32] = value;
  __syncthreads();
  value = team[0];
  for (int32 warp = 1; warp < warps; ++warp) value = fold(value, team[warp]);
  return value;
}

// Folds a value among the threads that share threadIdx.x. Only the first of them gets the result.
template <class T, class Fold> INLINE T across_y(T value, Fold fold, uint64* shared) {
  if (blockDim.y == 1) return value;
  T* team = (T*)shared + threadIdx.x;
  __syncthreads();
  team[threadIdx.y * blockDim.x] = value;
  __syncthreads();
  if (threadIdx.y == 0)
    for (uint32 other = 1; other < blockDim.y; ++other) value = fold(value, team[other * blockDim.x]);
  return value;
}
