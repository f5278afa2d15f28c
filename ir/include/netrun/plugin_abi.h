/* The boundary between netrun and a plugin, in C, so that any compiler can build one. C++ plugins use the
 * wrapper in <netrun/plugin.h>, which says what each call is for.
 *
 * A function that returns `NetrunStatus` gives null, or a message that stays valid until that thread's next
 * call. Whatever a call is passed is valid only during it, unless stated. */
#ifndef NETRUN_PLUGIN_ABI_H
#define NETRUN_PLUGIN_ABI_H

/* NOLINTBEGIN(modernize-*,performance-enum-size): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes whenever a structure below does. */
#define NETRUN_PLUGIN_ABI 1

typedef const char* NetrunStatus;

/* The numbers of `netrun::Type` and `netrun::Format`. */
/* clang-format off */
enum { netrun_f64, netrun_f32, netrun_f16, netrun_bf16, netrun_fp8, netrun_i64, netrun_i32, netrun_i16,
       netrun_i8, netrun_u64, netrun_u32, netrun_u16, netrun_u8, netrun_bool };
enum { netrun_linear, netrun_chw2, netrun_hwc8, netrun_chw4, netrun_chw16, netrun_chw32, netrun_dhwc8,
       netrun_cdhw32, netrun_hwc, netrun_dla_linear, netrun_dla_hwc4, netrun_hwc16, netrun_dhwc };
/* clang-format on */

typedef struct NetrunTensor {
  /* The name in the script's declaration. */
  const char* name;
  /* Aligned to 256 bytes in a run, and null before. */
  void* data;
  /* With the format's padding. */
  size_t bytes;
  int32_t type;
  int32_t format;
  int32_t rank;
  /* One item serves the whole batch: the first extent is 1 and the first stride is 0. */
  int32_t is_broadcast;
  const int64_t* shape;
  /* Bound the shapes that this object and its clones will be given. */
  const int64_t* min_shape;
  const int64_t* max_shape;
  /* In scalars. Position i on the vectorized axis adds i / components * stride + i % components. */
  const int64_t* strides;
  /* -1 if there is none. */
  int32_t vectorized_dim;
  int32_t components_per_element;
  /* The dynamic range; both are NaN if there is none. */
  double range_min;
  double range_max;
} NetrunTensor;

typedef struct NetrunPorts {
  /* The inputs, then the outputs. */
  const NetrunTensor* tensors;
  int32_t input_count;
  int32_t output_count;
  int32_t on_gpu;
} NetrunPorts;

typedef struct NetrunRun {
  NetrunPorts ports;
  void* workspace;
  /* A `cudaStream_t`, or null on the CPU. */
  void* stream;
  /* A position among the plugin's tactics. */
  int32_t tactic;
} NetrunRun;

/* The type of a field that holds bytes of text. */
enum { netrun_text = -1 };

typedef struct NetrunFields {
  void* host;
  /* Declares a field. Returns its `count` elements in `type`, or null if the script gives none. */
  const void* (*read)(void* host, const char* name, int32_t type, int32_t is_list, size_t* count);
} NetrunFields;

/* Stands for an integer expression in the network's dimensions. */
typedef int32_t NetrunExtent;

/* clang-format off */
enum { netrun_sum, netrun_difference, netrun_product, netrun_floor_div, netrun_minimum, netrun_maximum };
/* clang-format on */

typedef struct NetrunSignature {
  int32_t type;
  int32_t rank;
  const NetrunExtent* shape;
} NetrunSignature;

typedef struct NetrunShapes {
  void* host;
  const NetrunSignature* inputs;
  int32_t input_count;
  int32_t output_count;
  NetrunExtent (*constant)(void* host, int64_t value);
  /* An integer field, which may depend on dimensions. */
  NetrunExtent (*field)(void* host, const char* name);
  NetrunExtent (*apply)(void* host, int32_t operation, NetrunExtent left, NetrunExtent right);
  /* Returns 0 for an extent that is known only at run time. */
  int32_t (*value)(void* host, NetrunExtent extent, int64_t* value);
  void (*set_output)(void* host, int32_t output, NetrunSignature signature);
} NetrunShapes;

/* Valid from `initialize` through `terminate`, or from `attach` through `detach`. Null means failure. */
typedef struct NetrunResources {
  void* host;
  int32_t on_gpu;
  /* Memory on the device, filled from `contents` unless that is null. What is left is freed at the end. */
  void* (*allocate)(void* host, size_t bytes, const void* contents);
  void (*release)(void* host, void* memory);
  /* A `cublasHandle_t` and a `cudnnHandle_t`, made on first use and set to the stream of the runs. */
  void* (*cublas)(void* host);
  void* (*cudnn)(void* host);
} NetrunResources;

/* Takes a saved state, or the name of one tactic. */
typedef struct NetrunWriter {
  void* host;
  void (*write)(void* host, const char* bytes, size_t count);
} NetrunWriter;

/* A class of plugin. One of the two `run` functions is needed, and `clone` and `destroy` go with `create`.
 * Any other function may be null. */
typedef struct NetrunPlugin {
  /* `NETRUN_PLUGIN_ABI`. It comes first in every version. */
  uint32_t abi;
  const char* name;
  const char* version;
  const char* name_space;
  /* Passed to `create`. Without that, it is every call's `self`. */
  void* creator;

  NetrunStatus (*create)(void* creator, void** self);
  NetrunStatus (*clone)(void* self, void** copy);
  void (*destroy)(void* self);

  NetrunStatus (*fields)(void* self, const NetrunFields* fields);
  NetrunStatus (*outputs)(void* self, const NetrunShapes* shapes);
  NetrunStatus (*build)(void* self);
  NetrunStatus (*save)(void* self, const NetrunWriter* state);
  NetrunStatus (*load)(void* self, const char* state, size_t bytes);

  NetrunStatus (*supports)(void* self, int32_t position, const NetrunPorts* ports, int32_t* answer);
  NetrunStatus (*takes_broadcast)(void* self, int32_t input, int32_t* answer);
  NetrunStatus (*gives_broadcast)(void* self, int32_t output, const int32_t* input_is_broadcast,
                                  int32_t input_count, int32_t* answer);
  NetrunStatus (*configure)(void* self, const NetrunPorts* ports);
  NetrunStatus (*tactics)(void* self, const NetrunWriter* names);
  NetrunStatus (*workspace)(void* self, const NetrunPorts* ports, int32_t tactic, size_t* bytes);
  NetrunStatus (*capturable)(void* self, int32_t* answer);

  NetrunStatus (*initialize)(void* self, const NetrunResources* resources);
  void (*terminate)(void* self);
  NetrunStatus (*attach)(void* self, const NetrunResources* resources);
  void (*detach)(void* self);

  NetrunStatus (*run_cpu)(void* self, const NetrunRun* run);
  NetrunStatus (*run_gpu)(void* self, const NetrunRun* run);
} NetrunPlugin;

/* A library exports a function `netrun_plugin_at` of this type, which gives null past its last class. */
typedef const NetrunPlugin* (*NetrunPluginAt)(size_t position);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,performance-enum-size) */

#endif
