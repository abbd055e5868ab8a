// The qnn dialect: its ops, their builders, and the annotations of tensors.
// Link with Qopt::Qnn.

#ifndef QOPT_QNN_H
#define QOPT_QNN_H

#include "dialects/qnn/Annotations.h"
#include "dialects/qnn/Builders.h"
#include "dialects/qnn/QnnOps.h"

#endif // QOPT_QNN_H
