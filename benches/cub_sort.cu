// Times CUB's SortPairs on resident, uniformly random 32-bit keys with 32-bit row ids, and prints the
// median in milliseconds. As in `basalt bench sort`, the input is kept and the result is checked.
//
//   nvcc -O3 -std=c++17 -arch=native cub_sort.cu -o cub_sort && ./cub_sort ROWS
#include <algorithm>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cub/device/device_radix_sort.cuh>

constexpr int RUNS = 7, THREADS = 256;

static void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "cub_sort: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

template <class T>
static T* allocate(size_t count) {
  T* memory;
  check(cudaMalloc(&memory, count * sizeof(T)));
  return memory;
}

// SplitMix64: the very keys that `basalt bench sort` sorts.
__device__ uint32_t key_of(uint64_t row) {
  uint64_t state = row * 0x9e3779b97f4a7c15;
  state = (state ^ state >> 30) * 0xbf58476d1ce4e5b9;
  state = (state ^ state >> 27) * 0x94d049bb133111eb;
  return static_cast<uint32_t>(state ^ state >> 31);
}

__global__ void generate(uint32_t* keys, uint32_t* ids, uint32_t rows) {
  const uint32_t row = blockIdx.x * THREADS + threadIdx.x;
  if (row < rows) keys[row] = key_of(row), ids[row] = row;
}

__global__ void verify(const uint32_t* keys, const uint32_t* ids, uint32_t rows, int* wrong) {
  const uint32_t at = blockIdx.x * THREADS + threadIdx.x;
  if (at >= rows) return;
  const bool ascends = at == 0 || keys[at - 1] < keys[at] || (keys[at - 1] == keys[at] && ids[at - 1] < ids[at]);
  if (!ascends || ids[at] >= rows || keys[at] != key_of(ids[at])) *wrong = 1;
}

int main(int argc, char** argv) {
  char* end = nullptr;
  const long long asked = argc == 2 ? std::strtoll(argv[1], &end, 10) : 0;
  if (asked < 1 || asked > INT_MAX || *end != '\0') {
    std::fprintf(stderr, "usage: cub_sort ROWS, from 1 to %d\n", INT_MAX);
    return 2;
  }
  const int rows = static_cast<int>(asked), blocks = (rows - 1) / THREADS + 1;
  uint32_t *keys = allocate<uint32_t>(rows), *sorted_keys = allocate<uint32_t>(rows);
  uint32_t *ids = allocate<uint32_t>(rows), *sorted_ids = allocate<uint32_t>(rows);
  generate<<<blocks, THREADS>>>(keys, ids, rows);
  check(cudaGetLastError());

  size_t scratch_bytes = 0;
  const auto sort = [&](void* scratch) {
    check(cub::DeviceRadixSort::SortPairs(scratch, scratch_bytes, keys, sorted_keys, ids, sorted_ids, rows));
  };
  // Without scratch memory, CUB only says how much it needs.
  sort(nullptr);
  char* scratch = allocate<char>(scratch_bytes);
  sort(scratch);

  cudaEvent_t start, stop;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&stop));
  float milliseconds[RUNS];
  for (float& time : milliseconds) {
    check(cudaEventRecord(start));
    sort(scratch);
    check(cudaEventRecord(stop));
    check(cudaEventSynchronize(stop));
    check(cudaEventElapsedTime(&time, start, stop));
  }

  int wrong = 0, *device_wrong = allocate<int>(1);
  check(cudaMemset(device_wrong, 0, sizeof(int)));
  verify<<<blocks, THREADS>>>(sorted_keys, sorted_ids, rows, device_wrong);
  check(cudaGetLastError());
  check(cudaMemcpy(&wrong, device_wrong, sizeof(int), cudaMemcpyDeviceToHost));
  if (wrong) {
    std::fprintf(stderr, "cub_sort: the result is wrong\n");
    return 1;
  }
  std::sort(milliseconds, milliseconds + RUNS);
  std::printf("%.3f\n", milliseconds[RUNS / 2]);
}
