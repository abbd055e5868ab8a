// The Adam optimizer (Kingma and Ba, 2015), for one tensor.

#ifndef QOPT_LIB_FINETUNE_ADAM_H
#define QOPT_LIB_FINETUNE_ADAM_H

#include <vector>

namespace qopt {

class Adam {
public:
  /// One for each element.
  explicit Adam(std::vector<float> units);

  /// Moves each value by about `rate` of its unit at most.
  void step(float *values, const float *gradients, float rate);

private:
  std::vector<float> units, means, squares;
  int numSteps = 0;
};

} // namespace qopt

#endif // QOPT_LIB_FINETUNE_ADAM_H
