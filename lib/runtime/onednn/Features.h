// What oneDNN finds in this processor, within ONEDNN_MAX_CPU_ISA.

#ifndef QOPT_LIB_RUNTIME_ONEDNN_FEATURES_H
#define QOPT_LIB_RUNTIME_ONEDNN_FEATURES_H

namespace qopt::runtime {

struct OneDnnFeatures {
  static OneDnnFeatures find();

  bool avx2, avxVnni, avx512, avx512Vnni, amx;
};

} // namespace qopt::runtime

#endif // QOPT_LIB_RUNTIME_ONEDNN_FEATURES_H
