set(LLVM_TARGET_DEFINITIONS QnnInterfaces.td)
mlir_tablegen(QnnInterfaces.h.inc -gen-op-interface-decls)
mlir_tablegen(QnnInterfaces.cpp.inc -gen-op-interface-defs)
set(LLVM_TARGET_DEFINITIONS QnnEnums.td)
mlir_tablegen(QnnEnums.h.inc -gen-enum-decls)
mlir_tablegen(QnnEnums.cpp.inc -gen-enum-defs)
set(LLVM_TARGET_DEFINITIONS FormatVersion.td)
mlir_tablegen(FormatVersion.h.inc -gen-attrdef-decls -attrdefs-dialect=qnn)
mlir_tablegen(FormatVersion.cpp.inc -gen-attrdef-defs -attrdefs-dialect=qnn)
set(LLVM_TARGET_DEFINITIONS QnnOps.td)
mlir_tablegen(QnnDialect.h.inc -gen-dialect-decls)
mlir_tablegen(QnnDialect.cpp.inc -gen-dialect-defs)
mlir_tablegen(QnnOps.h.inc -gen-op-decls)
mlir_tablegen(QnnOps.cpp.inc -gen-op-defs)
add_public_tablegen_target(QoptQnnIncGen)

qopt_add_library(QoptQnn
  Annotations.cpp
  AttentionOps.cpp
  Blocks.cpp
  Builders.cpp
  Caches.cpp
  ChannelMap.cpp
  Conditions.cpp
  ContractionOps.cpp
  ControlOps.cpp
  Elements.cpp
  ElementwiseOps.cpp
  FixedPoint.cpp
  FormatVersion.cpp
  FoundSizes.cpp
  FunctionOps.cpp
  GatherOps.cpp
  Graph.cpp
  IntegerOps.cpp
  Limits.cpp
  LogicOps.cpp
  MovementOps.cpp
  Nibbles.cpp
  NormalizationOps.cpp
  Number.cpp
  OpenSizes.cpp
  PoolOps.cpp
  QnnDialect.cpp
  QnnInterfaces.cpp
  QuantParams.cpp
  RangeAnalysis.cpp
  Recipe.cpp
  RecurrentOps.cpp
  ReductionOps.cpp
  Reshapes.cpp
  ResizedAxis.cpp
  SamplingOps.cpp
  Scopes.cpp
  SearchOps.cpp
  ShapeArithmetic.cpp
  Size.cpp
  SizedOps.cpp
  Softmax.cpp
  SortOps.cpp
  Source.cpp
  StoredRange.cpp
  TrainingOps.cpp
  TrigonometricOps.cpp
  ValueOps.cpp
  Window.cpp
)
add_dependencies(QoptQnn QoptQnnIncGen)
