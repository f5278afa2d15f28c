/* A plugin in plain C, which tests/python/test_plugins.py compiles. */
#include <netrun/plugin_abi.h>

static NetrunStatus negate(void* self, const NetrunRun* run) {
  const NetrunTensor* ports = run->ports.tensors;
  (void)self;
  for (size_t i = 0; i < ports[0].bytes / sizeof(float); ++i)
    ((float*)ports[1].data)[i] = -((const float*)ports[0].data)[i];
  return NULL;
}

const NetrunPlugin* netrun_plugin_at(size_t position) {
  static const NetrunPlugin plugin = {.abi = ABI, .name = "negate", .run_cpu = negate};
  return position == 0 ? &plugin : NULL;
}
