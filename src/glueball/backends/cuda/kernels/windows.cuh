// Pooling, and the patches of a convolution. A thread makes WIDTH channels of one position of the channels-last result,
// and only reads, so no sum depends on the order of threads. The constants before this text choose the kernel.

struct Job {
  const First* first;
  const Second* second;
  Result* result;
  Index count, channels;    // threads; channels of the image
  Index extents[5][3];      // of the result, as divisors: batch, channels / WIDTH, and three spatial axes
  Index space[3];           // what the taps can reach
  Index strides[2][5];      // of the operands
};

template <class T> INLINE Pack<T, WIDTH> read(const T* base, const Index* strides, Index sample, Index channel, const Index* at) {
  Index offset = sample * strides[0] + channel * strides[1] + at[0] * strides[2] + at[1] * strides[3] + at[2] * strides[4];
  return *(const Pack<T, WIDTH>*)(base + offset);
}

// Along one axis: the element that a tap meets from the place `from`; or for SPREADS, the place from which it meets
// the element `from`. False if there is none.
INLINE bool meets(Index from, int32 tap, int32 stride, int32 dilation, int32 before, Index extent, Index& found) {
  Index shift = tap * dilation - before;
  found = SPREADS ? (from - shift) / stride : from * stride + shift;
  return found >= 0 && found < extent && (!SPREADS || found * stride == from - shift);
}

INLINE bool meets(const Job& job, const Index* from, int32 tap, Index* found) {
  return meets(from[0], tap / (KERNEL1 * KERNEL2), STRIDE0, DILATION0, BEFORE0, job.space[0], found[0]) &&
         meets(from[1], tap / KERNEL2 % KERNEL1, STRIDE1, DILATION1, BEFORE1, job.space[1], found[1]) &&
         meets(from[2], tap % KERNEL2, STRIDE2, DILATION2, BEFORE2, job.space[2], found[2]);
}

extern "C" __global__ void kernel(const __grid_constant__ Job job) {
  Index thread = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x), rest = thread, here[3], there[3];
  if (thread >= job.count) return;
  Index channel = peel(rest, job.extents[1]) * WIDTH;
  here[2] = peel(rest, job.extents[4]);
  here[1] = RANK > 1 ? peel(rest, job.extents[3]) : 0;
  here[0] = RANK > 2 ? peel(rest, job.extents[2]) : 0;

  Pack<Result, WIDTH> result;
#ifdef UNFOLD
  result = Pack<Result, WIDTH>{};
  if (meets(job, here, channel / job.channels, there))
    result = read(job.first, job.strides[0], rest, channel % job.channels, there);
#else
  Pack<First, WIDTH> best;
  for (int32 lane = 0; lane < WIDTH; ++lane) result.at[lane] = START, best.at[lane] = LOWEST;
#ifdef FROM_WINNERS
  auto winners = read(job.first, job.strides[0], rest, channel, here);
#endif
#pragma unroll UNROLLED
  for (int32 tap = 0; tap < KERNEL0 * KERNEL1 * KERNEL2; ++tap) {
    if (!meets(job, here, tap, there)) continue;
#if defined(FOLD)
    auto x = read(job.first, job.strides[0], rest, tap * job.channels + channel, there);
#elif defined(TO_WINNERS)
    auto winners = read(job.first, job.strides[0], rest, channel, there);
    auto x = read(job.second, job.strides[1], rest, channel, there);
#elif defined(FROM_WINNERS)
    auto x = read(job.second, job.strides[1], rest, channel, there);
#else
    auto x = read(job.first, job.strides[0], rest, channel, there);
#endif
#pragma unroll
    for (int32 lane = 0; lane < WIDTH; ++lane) {
      Result& total = result.at[lane];
      auto value = x.at[lane];
#if defined(MAX_POOL)
      if (value > total) total = value;  // passes over NaN
#elif defined(POOL_WINNERS)
      if (value > best.at[lane] || (value == best.at[lane] && total < 0)) best.at[lane] = value, total = tap;
#elif defined(TO_WINNERS) || defined(FROM_WINNERS)
      if (winners.at[lane] == tap) total += value;
#else
      total += value;
#endif
    }
  }
#endif
  ((Pack<Result, WIDTH>*)job.result)[thread] = result;
}
