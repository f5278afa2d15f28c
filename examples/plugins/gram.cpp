// y[b, i, j] = sum(x[b, i, p] * x[b, j, p] for p), where p runs over the pixels. See ../custom.net.
#include <cublas_v2.h>
#include <netrun/plugin.h>

#include <numeric>

using namespace netrun::plugin;

struct Gram : Plugin {
  cublasHandle_t cublas = nullptr;
  void attach(const Resources& context) override { cublas = context.on_gpu() ? context.cublas() : nullptr; }
  bool capturable() const override { return true; }
  void run_gpu(const Run& run) override {
    const Operand x = run.input(0);
    const int64_t n = x.extent(0), c = x.extent(1), k = x.stride(1), ld = std::max<int64_t>(k, 1);
    const float one = 1, zero = 0, *rows = x.data<float>();
    if (cublasSgemmStridedBatched_64(cublas, CUBLAS_OP_T, CUBLAS_OP_N, c, c, k, &one, rows, ld, c * k, rows,
                                     ld, c * k, &zero, run.output(0).data<float>(), c, c * c, n) != 0)
      throw std::runtime_error("cuBLAS refused the product");
  }
  void run_cpu(const Run& run) override {
    const int64_t c = run.input(0).extent(1), k = run.input(0).stride(1);
    for (int64_t e = 0; e < run.output(0).size(); ++e) {
      const float *x = run.input(0).data<float>(), *a = x + e / c * k, *b = x + (e / (c * c) * c + e % c) * k;
      run.output(0).data<float>()[e] = std::inner_product(a, a + k, b, 0.0);
    }
  }
};
NETRUN_PLUGIN(Gram, "gram", "1", "demo");
