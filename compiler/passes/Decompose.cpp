#include "compiler/passes/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

using namespace mlir;

namespace ds4 {
#define GEN_PASS_DEF_DECOMPOSE
#include "compiler/passes/Passes.h.inc"

namespace {

/// Builds light ops that all have one type.
class RowBuilder {
public:
  RowBuilder(Operation *op, OpBuilder &builder)
      : builder(builder), loc(op->getLoc()), type(op->getResult(0).getType()) {}

  template <class Op, class... Operands>
  Value make(Operands... operands) {
    return Op::create(builder, loc, type, operands...);
  }
  Value add(Value a, Value b) { return make<arith::AddFOp>(a, b); }
  Value mul(Value a, Value b) { return make<arith::MulFOp>(a, b); }
  Value splat(float value) { return make<graph::SplatOp>(builder.getF32FloatAttr(value)); }

  AffineExpr column() { return builder.getAffineDimExpr(0); }
  Value remap(Value input, AffineExpr source) {
    return make<graph::RemapOp>(input, AffineMap::get(1, 0, source));
  }

private:
  OpBuilder &builder;
  Location loc;
  Type type;
};

LogicalResult decomposeRmsNorm(graph::RmsNormOp op, PatternRewriter &rewriter) {
  RowBuilder b(op, rewriter);
  Value x = op.getInput();
  int64_t span = graph::widthOf(op.getGain());
  Value squares = b.make<graph::SumOp>(b.mul(x, x), span);
  Value mean = b.mul(squares, b.splat(1.0F / static_cast<float>(span)));
  Value scale = b.make<math::RsqrtOp>(b.add(mean, b.splat(op.getEps().convertToFloat())));
  Value scaled = b.mul(x, scale);
  AffineExpr gain = span == graph::widthOf(x) ? b.column() : b.column() % span;
  rewriter.replaceOp(op, b.mul(scaled, b.remap(op.getGain(), gain)));
  return success();
}

/// A pair is a complex number z, and turning it is z cos + iz sin.
LogicalResult decomposeRope(graph::RopeOp op, PatternRewriter &rewriter) {
  RowBuilder b(op, rewriter);
  int64_t angles = graph::widthOf(op.getCos());
  bool adjacent = op.getPairing() == graph::Pairing::Adjacent;
  AffineExpr angle = (adjacent ? b.column().floorDiv(2) : b.column()) % angles;
  Value real = b.mul(op.getInput(), b.remap(op.getCos(), angle));
  Value turned = b.make<graph::QuarterTurnOp>(op.getInput(), adjacent ? 1 : angles);
  rewriter.replaceOp(op, b.add(real, b.mul(turned, b.remap(op.getSin(), angle))));
  return success();
}

LogicalResult decomposeSilu(graph::SiluOp op, PatternRewriter &rewriter) {
  RowBuilder b(op, rewriter);
  Value x = op.getInput();
  Value decay = b.make<math::ExpOp>(b.make<arith::NegFOp>(x));
  rewriter.replaceOp(op, b.make<arith::DivFOp>(x, b.add(decay, b.splat(1))));
  return success();
}

struct DecomposePass : impl::DecomposeBase<DecomposePass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(decomposeRmsNorm).add(decomposeRope).add(decomposeSilu);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};

} // namespace
} // namespace ds4
