// RUN: qopt %s --split-input-file --verify-diagnostics

func.func @ranks(%c: tensor<i1>, %a: tensor<2xf32>, %b: tensor<1x2xf32>) {
  // expected-error @+1 {{has branches that differ in rank: 2 and 1x2}}
  %y = qnn.choose 0 if %c then(%a : tensor<2xf32>) else(%b : tensor<1x2xf32>) -> tensor<2xf32>
  return
}

// -----

!t = tensor<2xf32>

func.func @not_carried(%c: tensor<i1>, %x: !t) {
  // expected-error @+1 {{can only carry the results of qnn.loop_begin}}
  %y = qnn.loop_end 0 if %c while %c carry(%x : !t) next(%x : !t) -> !t
  return
}

// -----

!t = tensor<2xf32>

func.func @grows(%c: tensor<i1>, %start: !t, %next: tensor<3xf32>) {
  %x = qnn.loop_begin 0 from %start : !t -> !t
  // expected-error @+1 {{turns a tensor of shape 2 into 3}}
  %y = qnn.loop_end 1 if %c while %c carry(%x : !t) next(%next : tensor<3xf32>) -> !t
  return
}
