// RUN: qopt %s --split-input-file --verify-diagnostics

func.func @broadcast(%x: tensor<2xf32>) {
  %c = qnn.constant dense<3> : tensor<1xi64>
  // expected-error @+1 {{'qnn.broadcast' op cannot broadcast 2 with 3}}
  %y = qnn.broadcast %x, %c : (tensor<2xf32>, tensor<1xi64>) -> tensor<?xf32>
  return
}

// -----

func.func @negative_repeats(%x: tensor<2xf32>) {
  %c = qnn.constant dense<-1> : tensor<1xi64>
  // expected-error @+1 {{'qnn.tile' op gives an axis a negative or huge size}}
  %y = qnn.tile %x, %c : (tensor<2xf32>, tensor<1xi64>) -> tensor<?xf32>
  return
}

// -----

func.func @repeats_per_axis(%x: tensor<2xf32>, %s: tensor<2xi64>) {
  // expected-error @+1 {{'qnn.tile' op has 2 entries in its second operand, expected 1}}
  %y = qnn.tile %x, %s : (tensor<2xf32>, tensor<2xi64>) -> tensor<?xf32>
  return
}

// -----

func.func @bounds_per_axis(%x: tensor<2xf32>, %s: tensor<2xi64>) {
  // expected-error @+1 {{'qnn.dynamic_slice' op needs one start, end and step per listed axis}}
  %y = qnn.dynamic_slice %x, %s, %s axes [0] : (tensor<2xf32>, tensor<2xi64>, tensor<2xi64>) -> tensor<?xf32>
  return
}

// -----

func.func @no_edge(%x: tensor<2xf32>) {
  %c = qnn.constant dense<[-2, 1]> : tensor<2xi64>
  // expected-error @+1 {{'qnn.extend' op leaves too little of an axis to extend}}
  %y = qnn.extend %x, %c axes [0] edge fill 0.0 : (tensor<2xf32>, tensor<2xi64>) -> tensor<?xf32>
  return
}

// -----

func.func @zero_size(%x: tensor<2xf32>) {
  %c = qnn.constant dense<0> : tensor<1xi64>
  // expected-error @+1 {{'qnn.resize' op needs positive sizes and factors}}
  %y = qnn.resize %x, %c axes [0] nearest half_pixel : (tensor<2xf32>, tensor<1xi64>) -> tensor<?xf32>
  return
}

// -----

func.func @no_region(%x: tensor<2xf32>, %s: tensor<1xi64>) {
  // expected-error @+1 {{'qnn.resize' op needs two bounds per axis in its region}}
  %y = qnn.resize %x, %s axes [0] linear tf_crop_and_resize
      : (tensor<2xf32>, tensor<1xi64>) -> tensor<?xf32>
  return
}

// -----

func.func @interpolated_integers(%x: tensor<2xi64>, %s: tensor<1xi64>) {
  // expected-error @+1 {{'qnn.resize' op can only interpolate f32}}
  %y = qnn.resize %x, %s axes [0] linear half_pixel : (tensor<2xi64>, tensor<1xi64>) -> tensor<?xi64>
  return
}

// -----

func.func @endless() {
  %c = qnn.constant dense<0> : tensor<i64>
  // expected-error @+1 {{'qnn.range' op has a step of 0}}
  %y = qnn.range %c, %c, %c : (tensor<i64>, tensor<i64>, tensor<i64>) -> tensor<?xi64>
  return
}
