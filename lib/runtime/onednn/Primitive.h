// A oneDNN primitive with its arguments bound ahead of time.

#ifndef QOPT_LIB_RUNTIME_ONEDNN_PRIMITIVE_H
#define QOPT_LIB_RUNTIME_ONEDNN_PRIMITIVE_H

#include <oneapi/dnnl/dnnl.hpp>

#include <cstring>
#include <initializer_list>
#include <string>
#include <vector>

namespace qopt::runtime {

inline const dnnl::engine &getEngine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

/// Attributes under which a primitive allocates no scratch memory of its own.
inline dnnl::primitive_attr makeAttributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

inline bool mentions(const std::string &implementation, const char *word) {
  return implementation.find(word) != std::string::npos;
}

/// Whether int8 kernels add two neighbouring products in 16 bits, saturating,
/// as x86 does without VNNI.
inline bool addsPairsIn16Bits(const std::string &implementation) {
  for (const char *exact : {"vnni", "amx", "avx10", "ref"})
    if (mentions(implementation, exact))
      return false;
  return true;
}

template <typename T>
dnnl::memory copyVector(const T *values, int64_t count) {
  using Type = dnnl::memory::data_type;
  dnnl::memory memory({{count},
                       std::is_same_v<T, float> ? Type::f32 : Type::s32,
                       dnnl::memory::format_tag::a},
                      getEngine());
  std::memcpy(memory.get_data_handle(), values, count * sizeof(T));
  return memory;
}

class Primitive {
public:
  explicit Primitive(const dnnl::primitive_desc &descriptor)
      : primitive(descriptor), stream(getEngine()),
        implementation(descriptor.impl_info_str()),
        scratch(descriptor.scratchpad_desc(), getEngine(), DNNL_MEMORY_NONE) {
    bind(DNNL_ARG_SCRATCHPAD, scratch);
  }

  /// An argument that is the same in every run.
  void bind(int argument, const dnnl::memory &memory) {
    memories.push_back(memory);
    arguments.push_back({argument, memory.get()});
  }

  /// An argument whose address is the next of those that `run` takes.
  void bindBuffer(int argument, const dnnl::memory::desc &descriptor) {
    buffers.emplace_back(descriptor, getEngine(), nullptr);
    bind(argument, buffers.back());
  }

  void run(std::initializer_list<void *> addresses, void *scratchAddress) {
    for (size_t i = 0; i < buffers.size(); ++i)
      buffers[i].set_data_handle(addresses.begin()[i]);
    scratch.set_data_handle(scratchAddress);
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive.get(), stream.get(),
                               static_cast<int>(arguments.size()),
                               arguments.data()),
        "oneDNN could not run a kernel");
  }

  size_t getScratchBytes() const { return scratch.get_desc().get_size(); }

  std::string getImplementation() const { return "oneDNN " + implementation; }

  std::string getSlowReason() const {
    if (!mentions(implementation, "ref"))
      return "";
    return "oneDNN has only its slow reference kernel for it";
  }

private:
  dnnl::primitive primitive;
  dnnl::stream stream;
  std::string implementation;
  dnnl::memory scratch;
  std::vector<dnnl::memory> buffers, memories;
  std::vector<dnnl_exec_arg_t> arguments;
};

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_ONEDNN_PRIMITIVE_H
