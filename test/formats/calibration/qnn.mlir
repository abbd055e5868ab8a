!t = tensor<2x2xf32>
func.func @main(%x: !t {qnn.name = "x"}) -> !t {
  %w = qnn.constant dense<[[1.0, 3.0], [2.0, -4.0]]> : !t
  %y = qnn.dense %x, %w : (!t, !t) -> !t
  return %y : !t
}
