// Local response normalization by cuDNN. On the CPU, the body in lrn.net runs instead.
#include <cudnn.h>
#include <netrun/plugin.h>

using namespace netrun::plugin;
using netrun::Format;
using netrun::Type;

static void check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) throw std::runtime_error(cudnnGetErrorString(status));
}

struct Lrn : Plugin {
  unsigned size = 5;
  double alpha = 1e-4, beta = 0.75, k = 1;
  // Each context's clone has its own.
  cudnnHandle_t cudnn = nullptr;
  cudnnLRNDescriptor_t window = nullptr;
  cudnnTensorDescriptor_t tensor = nullptr;

  void fields(const Fields& field) override {
    field("size", size);
    field("alpha", alpha);
    field("beta", beta);
    field("k", k);
  }

  // Both tensors are linear, and the output has the input's type.
  bool supports(int position, const Operands& ports) const override {
    const Type type = ports[position].type();
    return (type == Type::f32 || type == Type::f16) && type == ports[0].type() &&
           ports[position].format() == Format::linear;
  }

  bool capturable() const override { return true; }

  void attach(const Resources& context) override {
    cudnn = context.cudnn();
    check(cudnnCreateLRNDescriptor(&window));
    check(cudnnCreateTensorDescriptor(&tensor));
  }

  void detach() noexcept override {
    cudnnDestroyTensorDescriptor(tensor);
    cudnnDestroyLRNDescriptor(window);
  }

  void run_gpu(const Run& run) override {
    const Operand x = run.input(0);
    const cudnnDataType_t type = x.type() == Type::f16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
    check(cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, type, x.extent(0), x.extent(1), x.extent(2),
                                     x.extent(3)));
    check(cudnnSetLRNDescriptor(window, size, alpha, beta, k));
    const float one = 1, zero = 0;
    check(cudnnLRNCrossChannelForward(cudnn, window, CUDNN_LRN_CROSS_CHANNEL_DIM1, &one, tensor,
                                      x.data<void>(), &zero, tensor, run.output(0).data<void>()));
  }
};
NETRUN_PLUGIN(Lrn, "lrn", "1", "demo");
