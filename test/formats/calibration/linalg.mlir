!t = tensor<2x2xf32>
func.func @main(%x: !t {qnn.name = "x"}) -> !t {
  %w = arith.constant dense<[[1.0, 2.0], [3.0, -4.0]]> : !t
  %zeros = arith.constant dense<0.0> : !t
  %y = linalg.matmul ins(%x, %w : !t, !t) outs(%zeros : !t) -> !t
  return %y : !t
}
