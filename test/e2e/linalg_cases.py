"""Functions in upstream linalg and TOSA, each named @f."""

import re

from upstream import tensor


def function(body, result, **arguments):
    """`$name` in the body is the type of `%name`. The body defines `%y`."""
    types = {name: tensor(shape) for name, shape in {**arguments, "y": result}.items()}
    signature = ", ".join(f"%{name}: {types[name]}" for name in arguments)
    body = re.sub(r"\$(\w+)", lambda match: types[match[1]], body)
    return f"func.func @f({signature}) -> {types['y']} {{\n{body}\nreturn %y : {types['y']}\n}}"


def named(op, x, w, y, strides=None, dilations=None):
    """It accumulates onto an argument, so the initial value matters."""
    steps = ", ".join(
        f"{name} = dense<{values}> : tensor<{len(values)}xi64>"
        for name, values in [("strides", strides), ("dilations", dilations)]
        if values
    )
    body = f"%y = linalg.{op} {{{steps}}} ins(%x, %w : $x, $w) outs(%init : $y) -> $y"
    return function(body, y, x=x, w=w, init=y)


def generic(maps, iterators, body, y, **inputs):
    """`maps` has the indices of each input and then the result. Scalars are `%xs` and `%ys`."""
    loops = ", ".join("ijkl"[: len(iterators)])
    indexing = ", ".join(f"affine_map<({loops}) -> ({indices})>" for indices in maps)
    kinds = ", ".join('"parallel"' if kind == "p" else '"reduction"' for kind in iterators)
    return function(
        f"""%y = linalg.generic {{indexing_maps = [{indexing}], iterator_types = [{kinds}]}}
          ins({", ".join(f"%{n}" for n in inputs)} : {", ".join(f"${n}" for n in inputs)})
          outs(%init : $y) {{
        ^bb0({", ".join(f"%{n}s: f32" for n in [*inputs, "y"])}):
          {body}
          linalg.yield %r : f32
        }} -> $y""",
        y,
        **inputs,
        init=y,
    )


def pointwise(body):
    return generic(["i, j"] * 3, "pp", body, (3, 5), a=(3, 5), b=(3, 5))


def padded_pool(op, fill, left=2):
    return function(
        f"""%fill = arith.constant {fill} : f32
        %p = tensor.pad %x low[0, 1, {left}, 0] high[0, 1, 0, 0] {{
        ^bb0(%i: index, %j: index, %k: index, %l: index):
          tensor.yield %fill : f32
        }} : $x to tensor<1x6x{4 + left}x2xf32>
        %window = tensor.empty() : tensor<3x3xf32>
        %y = linalg.{op}
          {{strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}}
          ins(%p, %window : tensor<1x6x{4 + left}x2xf32>, tensor<3x3xf32>)
          outs(%init : $y) -> $y""",
        (1, 4, 2 + left, 2),
        x=(1, 4, 4, 2),
        init=(1, 4, 2 + left, 2),
    )


PRODUCT = "%p = arith.mulf %as, %bs : f32\n%r = arith.addf %p, %ys : f32"

LINALG = {
    **{
        row[0]: named(*row)
        for row in [
            ("conv_1d", (9,), (3,), (7,)),
            ("conv_2d", (6, 7), (2, 3), (5, 5)),
            ("conv_1d_ncw_fcw", (2, 3, 9), (4, 3, 2), (2, 4, 4), [2], [1]),
            ("conv_1d_nwc_wcf", (2, 9, 3), (2, 3, 4), (2, 7, 4), [1], [2]),
            ("conv_2d_nchw_fchw", (2, 3, 8, 7), (4, 3, 3, 2), (2, 4, 3, 5), [2, 1], [1, 2]),
            ("conv_2d_nhwc_fhwc", (1, 7, 8, 3), (4, 3, 2, 3), (1, 5, 3, 4), [1, 3], [1, 1]),
            ("conv_2d_nhwc_hwcf", (2, 5, 6, 3), (1, 1, 3, 4), (2, 3, 3, 4), [2, 2], [1, 1]),
            ("conv_2d_ngchw_fgchw", (1, 2, 3, 5, 5), (4, 2, 3, 2, 2), (1, 2, 4, 4, 4)),
            ("conv_2d_ngchw_gfchw", (2, 2, 3, 5, 5), (2, 4, 3, 2, 2), (2, 2, 4, 4, 4)),
            ("conv_2d_nhwgc_gfhwc", (1, 5, 5, 2, 3), (2, 4, 2, 2, 3), (1, 4, 4, 2, 4)),
            ("conv_3d_ndhwc_dhwcf", (1, 4, 4, 5, 2), (2, 3, 2, 2, 3), (1, 3, 2, 4, 3)),
            ("depthwise_conv_2d_nchw_chw", (2, 3, 7, 6), (3, 3, 2), (2, 3, 3, 5), [2, 1]),
            ("depthwise_conv_2d_nhwc_hwc", (1, 6, 6, 3), (3, 3, 3), (1, 4, 4, 3)),
            ("depthwise_conv_2d_nhwc_hwcm", (1, 5, 5, 3), (2, 2, 3, 2), (1, 4, 4, 3, 2)),
            ("matmul", (3, 5), (5, 4), (3, 4)),
            ("matmul_transpose_a", (5, 3), (5, 4), (3, 4)),
            ("matmul_transpose_b", (3, 5), (4, 5), (3, 4)),
            ("batch_matmul", (2, 3, 5), (2, 5, 4), (2, 3, 4)),
            ("batch_reduce_matmul", (2, 3, 5), (2, 5, 4), (3, 4)),
            ("matvec", (3, 5), (5,), (3,)),
            ("vecmat", (5,), (5, 3), (3,)),
            ("dot", (5,), (5,), ()),
            ("mmt4d", (2, 3, 4, 2), (3, 3, 5, 2), (2, 3, 4, 5)),
            ("pooling_nchw_max", (2, 3, 7, 7), (3, 2), (2, 3, 3, 5), [2, 1], [1, 2]),
            ("pooling_nchw_sum", (1, 3, 6, 6), (2, 2), (1, 3, 3, 3), [2, 2], [1, 1]),
            ("pooling_nhwc_max", (1, 6, 6, 3), (2, 2), (1, 2, 2, 3), [2, 2], [1, 1]),
            ("pooling_nhwc_min", (1, 5, 5, 3), (3, 3), (1, 3, 3, 3)),
            ("pooling_nwc_sum", (2, 8, 3), (3,), (2, 6, 3)),
            ("pooling_ndhwc_max", (1, 4, 4, 4, 2), (2, 2, 3), (1, 3, 3, 2, 2)),
        ]
    },
    **{
        op: function(
            f"%y = linalg.{op} ins(%a, %b : $a, $b) outs(%a : $y) -> $y", (2, 3), a=(2, 3), b=(2, 3)
        )
        for op in ["add", "sub", "mul", "div", "max", "min"]
    },
    **{
        op: function(f"%y = linalg.{op} ins(%x : $x) outs(%x : $y) -> $y", (2, 3), x=(2, 3))
        for op in ["abs", "ceil", "exp", "floor", "negf", "reciprocal", "square", "tanh", "erf"]
    },
    "transpose": function(
        "%y = linalg.transpose ins(%x : $x) outs(%init : $y) permutation = [2, 0, 1]",
        (4, 2, 3),
        x=(2, 3, 4),
        init=(4, 2, 3),
    ),
    "broadcast": function(
        "%y = linalg.broadcast ins(%x : $x) outs(%init : $y) dimensions = [0, 2]",
        (2, 3, 4),
        x=(3,),
        init=(2, 3, 4),
    ),
    "reduce": function(
        "%y = linalg.reduce { arith.maximumf } ins(%x : $x) outs(%init : $y) dimensions = [0, 2]",
        (3,),
        x=(2, 3, 4),
        init=(3,),
    ),
    "max_pool_of_lowest_padding": padded_pool("pooling_nhwc_max", "0xFF800000"),
    "max_pool_of_zero_padding": padded_pool("pooling_nhwc_max", "0.0"),
    "sum_pool_of_padding": padded_pool("pooling_nhwc_sum", "0.5"),
    "pool_of_only_padding": padded_pool("pooling_nhwc_sum", "0.0", left=3),
    "lookup_by_position": generic(
        ["i, j", "j, i", "i, j"],
        "pp",
        """%i = linalg.index 0 : index
        %j = linalg.index 1 : index
        %two = arith.constant 2 : index
        %reversed = arith.subi %two, %i : index
        %halved = arith.divui %j, %two : index
        %first = tensor.extract %b[%halved, %reversed] : $b
        %second = tensor.extract %a[%two, %j] : $a
        %r = arith.subf %first, %second : f32""",
        (3, 5),
        a=(3, 5),
        b=(5, 3),
    ),
    "lookup_by_data": generic(
        ["i, k", "i, j, k", "i, j, k"],
        "ppp",
        """%j = linalg.index 1 : index
        %zero = arith.constant 0.0 : f32
        %one = arith.constant 1 : index
        %positive = arith.cmpf ogt, %as, %zero : f32
        %wide = arith.extui %positive : i1 to i64
        %choice = arith.index_cast %wide : i64 to index
        %r = tensor.extract %b[%one, %j, %choice] : $b""",
        (2, 3, 4),
        a=(2, 4),
        b=(2, 3, 4),
    ),
    "generic_matmul": generic(["k, i", "j, k", "j, i"], "ppr", PRODUCT, (4, 3), a=(5, 3), b=(4, 5)),
    "generic_row_products": generic(["i, j", "i, j", "i"], "pr", PRODUCT, (3,), a=(3, 5), b=(3, 5)),
    "generic_broadcasts": generic(
        ["j, i", "0, j", "i, j"],
        "pp",
        "%d = arith.subf %as, %bs : f32\n%r = arith.mulf %d, %ys : f32",
        (3, 5),
        a=(5, 3),
        b=(1, 5),
    ),
    "relu6_by_selects": pointwise("""
        %zero = arith.constant 0.0 : f32
        %top = arith.constant 0.6 : f32
        %above = arith.cmpf ugt, %as, %zero : f32
        %low = arith.select %above, %as, %zero : f32
        %below = arith.cmpf ult, %top, %low : f32
        %r = arith.select %below, %top, %low : f32"""),
    "disjoint_clips": pointwise("""
        %one = arith.constant 1.0 : f32
        %zero = arith.constant 0.0 : f32
        %low = arith.maximumf %as, %one : f32
        %r = arith.minimumf %low, %zero : f32"""),
    **{
        f"cmpf_{predicate}": pointwise(f"""
        %a1 = math.floor %as : f32
        %b1 = math.floor %bs : f32
        %c = arith.cmpf {predicate}, %a1, %b1 : f32
        %r = arith.uitofp %c : i1 to f32""")
        for predicate in ["oeq", "une", "olt", "ole", "ogt", "oge", "ult", "ule", "ugt", "uge"]
    },
    "indices": pointwise("""
        %i = linalg.index 0 : index
        %j = linalg.index 1 : index
        %c = arith.cmpi sle, %j, %i : index
        %r = arith.select %c, %as, %bs : f32"""),
    "slices": function(
        """%s = tensor.extract_slice %x[1, 0, 1] [1, 3, 2] [1, 1, 2] : $x to tensor<3x2xf32>
        %c = tensor.concat dim(1) %s, %s : (tensor<3x2xf32>, tensor<3x2xf32>) -> tensor<3x4xf32>
        %y = tensor.collapse_shape %c [[0, 1]] : tensor<3x4xf32> into $y""",
        (12,),
        x=(2, 3, 4),
    ),
}

ZERO = '%zp = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>\n'
WINDOW = "acc_type = f32, stride = array<i64: 2, 1>, pad = array<i64: 1, 0, 1, 1>"
ZERO_TYPES = "tensor<1xf32>, tensor<1xf32>"

TOSA = {
    **{
        op: function(
            f"""{ZERO} %c = tosa.{op} %x, %w, %b, %zp, %zp {{{WINDOW}, dilation = array<i64: 1, 1>}}
              : ($x, $w, $b, {ZERO_TYPES}) -> $y
            %y = tosa.clamp %c {{min_val = 0.0 : f32, max_val = 6.0 : f32}} : ($y) -> $y""",
            (1, 3, 5, 6),
            x=(1, 6, 5, 3),
            w=weights,
            b=(6,),
        )
        for op, weights in [("conv2d", (6, 3, 3, 3)), ("depthwise_conv2d", (3, 3, 3, 2))]
    },
    "avg_pool2d": function(
        f"""{ZERO} %y = tosa.avg_pool2d %x, %zp, %zp {{{WINDOW}, kernel = array<i64: 3, 3>}}
          : ($x, {ZERO_TYPES}) -> $y""",
        (1, 3, 5, 3),
        x=(1, 6, 5, 3),
    ),
    "max_pool2d": function(
        f"%y = tosa.max_pool2d %x {{{WINDOW}, kernel = array<i64: 3, 3>}} : ($x) -> $y",
        (1, 3, 5, 3),
        x=(1, 6, 5, 3),
    ),
    "matmul": function(
        f"{ZERO} %y = tosa.matmul %a, %b, %zp, %zp : ($a, $b, {ZERO_TYPES}) -> $y",
        (2, 3, 4),
        a=(2, 3, 5),
        b=(2, 5, 4),
    ),
    "elementwise": function(
        """%s = tosa.sigmoid %a : ($a) -> $a
        %m = tosa.reduce_max %s {axis = 1 : i32} : ($a) -> tensor<3x1xf32>
        %d = tosa.sub %b, %m : ($b, tensor<3x1xf32>) -> $a
        %y = tosa.concat %d, %a {axis = 1 : i32} : ($a, $a) -> $y""",
        (3, 10),
        a=(3, 5),
        b=(1, 5),
    ),
}
