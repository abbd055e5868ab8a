// Ops that read an image between its pixels. Included by QnnOps.td.

def Qnn_GridSampleOp : Qnn_Op<"grid_sample", "StaysFloat"> {
  let summary = "Reads an image at the points of a grid";
  let description = [{
    The input is `N x C x spatial`, and `grid` is `N x points x D`, for `D` spatial
    axes. A point lists the last axis first, and runs from -1 to 1 over the image.
    The result is `N x C x points`. The attributes are those of ONNX's GridSample.
  }];
  let arguments = (ins Qnn_FloatTensor:$input, Qnn_FloatTensor:$grid,
                       Qnn_Interpolation:$mode, Qnn_GridBorder:$border,
                       UnitAttr:$align_corners);
  let results = (outs Qnn_FloatTensor:$result);
  let assemblyFormat = "operands $mode $border" # functionalTypes;
}

def Qnn_RoiAlignOp : Qnn_Op<"roi_align", "StaysFloat"> {
  let summary = "Pools each of some boxes to a fixed size";
  let description = [{
    The input is `N x C x H x W`. `boxes` is `R x 4`, and `images` gives each one's
    image. The result is `R x C x height x width`. The attributes are those of
    ONNX's RoiAlign.
  }];
  let arguments = (ins
    4DTensorOf<[F32]>:$input, 1DTensorOf<[I64]>:$images, 2DTensorOf<[F32]>:$boxes,
    ConfinedAttr<I64Attr, [IntPositive]>:$height,
    ConfinedAttr<I64Attr, [IntPositive]>:$width,
    ConfinedAttr<I64Attr, [IntNonNegative]>:$sampling_ratio,
    F32Attr:$spatial_scale, UnitAttr:$half_pixel, UnitAttr:$takes_max
  );
  let results = (outs Qnn_FloatTensor:$result);
  let assemblyFormat = "operands" # functionalTypes;
}
