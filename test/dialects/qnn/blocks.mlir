// RUN: qopt %s --split-input-file --verify-diagnostics | qopt | FileCheck %s

// CHECK-LABEL: @tied
// CHECK: qnn.block_gather %arg0, %0, %1 bits 4 block 32 columns 40
// CHECK: qnn.block_dense %{{.+}}, %0, %1, %2 bits 4 block 32 columns 40
func.func @tied(%tokens: tensor<?xi64>) -> tensor<?x3xf32> {
  %values = qnn.constant dense<151> : tensor<3x32xui8>
  %scales = qnn.constant dense<0x3f00> : tensor<3x2xui16>
  %points = qnn.constant dense<7> : tensor<3x2xui8>
  %x = qnn.block_gather %tokens, %values, %scales bits 4 block 32 columns 40
      : (tensor<?xi64>, tensor<3x32xui8>, tensor<3x2xui16>) -> tensor<?x40xf32>
  %y = qnn.block_dense %x, %values, %scales, %points bits 4 block 32 columns 40
      : (tensor<?x40xf32>, tensor<3x32xui8>, tensor<3x2xui16>, tensor<3x2xui8>) -> tensor<?x3xf32>
  return %y : tensor<?x3xf32>
}

// -----

func.func @too_few_scales(%x: tensor<40xf32>) {
  %values = qnn.constant dense<0> : tensor<3x32xui8>
  %scales = qnn.constant dense<0.5> : tensor<3x1xf32>
  // expected-error @+1 {{needs constant weights that fit its bits, block size and columns}}
  %y = qnn.block_dense %x, %values, %scales bits 4 block 32 columns 40
      : (tensor<40xf32>, tensor<3x32xui8>, tensor<3x1xf32>) -> tensor<3xf32>
  return
}
