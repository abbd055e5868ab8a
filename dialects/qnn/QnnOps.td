// All qnn ops, one family per file.

#ifndef QOPT_DIALECTS_QNN_QNNOPS_TD
#define QOPT_DIALECTS_QNN_QNNOPS_TD

include "dialects/qnn/FormatVersion.td"
include "dialects/qnn/QnnBase.td"

include "dialects/qnn/AttentionOps.td"
include "dialects/qnn/BlockOps.td"
include "dialects/qnn/ContractionOps.td"
include "dialects/qnn/ElementwiseOps.td"
include "dialects/qnn/FunctionOps.td"
include "dialects/qnn/IntegerOps.td"
include "dialects/qnn/LogicOps.td"
include "dialects/qnn/MovementOps.td"
include "dialects/qnn/GatherOps.td"
include "dialects/qnn/SizedOps.td"
include "dialects/qnn/ControlOps.td"
include "dialects/qnn/NormalizationOps.td"
include "dialects/qnn/PoolOps.td"
include "dialects/qnn/RecurrentOps.td"
include "dialects/qnn/ReductionOps.td"
include "dialects/qnn/SamplingOps.td"
include "dialects/qnn/SearchOps.td"
include "dialects/qnn/SortOps.td"
include "dialects/qnn/TrainingOps.td"
include "dialects/qnn/ValueOps.td"

#endif // QOPT_DIALECTS_QNN_QNNOPS_TD
