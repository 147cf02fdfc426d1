// Describes one template of codegen/kernels to the compiler: how to choose its schedule (tile,
// block size and grid), which schedules are valid, and how it is called. See docs/schedules.md.
#pragma once

#include "codegen/kernels/Parameters.h"
#include "codegen/schedule/Schedule.h"
#include "codegen/target/LaunchParts.h"
#include "codegen/target/Rounds.h"
#include "codegen/toolchain/KernelFiles.h"

namespace ds4::codegen {

/// What the parts of a launch take together.
struct LaunchTotals {
  int64_t blocks = 0, ldsBytes = 0;
  /// The least `resident` of the parts.
  int64_t resident = INT64_MAX;
};

/// The op that a schedule is for, and its surroundings.
struct Work {
  const Site &site;
  const LaunchPart &part;
  /// An anchor, the first of sibling matmuls, or the last op of a row program.
  mlir::Operation *op;
  /// Whether other parts share the launch, whose block size is then that of decode matmuls.
  bool sharesLaunch = false;
  /// The part that reads the most weights is scheduled last, and knows the totals of the others.
  LaunchTotals others = {};

  /// Returns the block size for a template that would like `wanted`.
  unsigned blockSize(int64_t wanted) const {
    return sharesLaunch ? site.table.decodeThreads : site.blockSize(wanted);
  }
};

/// The thread blocks and the LDS that a schedule needs.
struct Footprint {
  int64_t blocks = 0;
  /// An upper bound on the LDS that each thread block declares.
  int64_t ldsBytes = 0;
  /// If a row program's team is a whole thread block, the threads that the block must have; else 0.
  int64_t wholeBlock = 0;
};

/// A function of the kernel library. Naming one that does not exist is an error of the build.
struct KernelFunction {
  consteval KernelFunction(std::string_view header, std::string_view name)
      : header(header), name(name) {
    if (!kernelFileDefines(header, name))
      throw "this header of codegen/kernels defines no such function";
  }

  std::string_view header, name;
};

class KernelTemplate {
public:
  KernelTemplate(llvm::StringLiteral name, KernelFunction function)
      : name(name), function(function) {}
  virtual ~KernelTemplate() = default;

  /// Whether the compiler should choose this template rather than a later one of the same op.
  virtual bool isPreferred(const Work &) const { return true; }
  /// Returns the default schedule, which follows from `work.site.table` and holds only the tile.
  virtual Schedule choose(const Work &work) const = 0;
  /// Whether a block with this schedule needs twice the usual registers for each thread.
  virtual bool needsMoreRegisters(const Work &, const Schedule &) const { return false; }
  /// Returns the vector registers that each thread should get if the table `fitsRounds`. With 0,
  /// they follow from `residentThreads` and `needsMoreRegisters`.
  virtual int64_t registers(const Work &, const Schedule &) const { return 0; }
  /// Whether the blocks take so long that a unit should hold fewer if that fills the last round.
  virtual bool fitsRounds() const { return false; }
  /// Returns the schedule's footprint, or the reason why the template cannot do the work with it.
  virtual Result<Footprint> measure(const Work &work, const Schedule &schedule) const = 0;

  /// Whether the template runs with a decode matmul's block size, and so can share its launch.
  virtual bool canShareLaunch() const { return false; }
  /// Whether the template can compute `operand` from light ops in its own kernel.
  virtual bool canCompute(mlir::OpOperand &operand) const;
  /// Returns the template of the row programs that compute the operands that `canCompute` accepts,
  /// or null if those operands need no schedule.
  virtual const KernelTemplate *operandTemplate() const { return nullptr; }

  /// Returns the template arguments of `function`.
  virtual std::string templateArguments(const Work &work, const Schedule &schedule) const = 0;
  /// Returns the float arguments, such as attention's scale, that `function` takes between its
  /// operands and its results.
  virtual llvm::SmallVector<llvm::APFloat> scalars(const Work &) const { return {}; }

  /// The name in a `#plan.schedule`.
  const llvm::StringLiteral name;
  const KernelFunction function;
};

/// A template whose schedules hold the fields of `Tile`.
template <class Tile>
class TiledTemplate : public KernelTemplate {
public:
  using KernelTemplate::KernelTemplate;

  Schedule choose(const Work &work) const final { return {name, chooseTile(work)}; }
  Result<Footprint> measure(const Work &work, const Schedule &schedule) const final {
    return measureTile(work, schedule.as<Tile>());
  }
  std::string templateArguments(const Work &work, const Schedule &schedule) const final {
    std::string others = otherArguments(work);
    return spell(schedule.as<Tile>()) + (others.empty() ? "" : ", " + others);
  }

protected:
  virtual Tile chooseTile(const Work &work) const = 0;
  virtual Result<Footprint> measureTile(const Work &work, Tile tile) const = 0;
  /// Returns the template arguments after the tile, which follow from the op alone.
  virtual std::string otherArguments(const Work &) const { return ""; }
};

/// The templates that can run one kind of anchor. Every anchor needs one for the CPU, which is also
/// the twin that the self-test compares a GPU with.
struct AnchorTemplates {
  AnchorTemplates(std::initializer_list<const KernelTemplate *> gpu, const KernelTemplate &cpu)
      : gpu(gpu), cpu({&cpu}) {}

  /// Returns these templates, followed by `others`.
  AnchorTemplates before(const AnchorTemplates &others) const {
    AnchorTemplates both = *this;
    both.gpu.append(others.gpu);
    both.cpu.append(others.cpu);
    return both;
  }

  llvm::ArrayRef<const KernelTemplate *> on(const Site &site) const {
    return site.target->isCpu() ? cpu : gpu;
  }

private:
  llvm::SmallVector<const KernelTemplate *, 2> gpu, cpu;
};

//===----------------------------------------------------------------------===//
// For the templates' own use
//===----------------------------------------------------------------------===//

/// Returns the templates of an anchor that has one for both a GPU and the CPU.
template <class Template>
const AnchorTemplates &everywhere() {
  static const Template only;
  static const AnchorTemplates templates({&only}, only);
  return templates;
}

/// Returns the `registers` of a template with little work, which must not lower the occupancy of a
/// launch that it shares.
inline int64_t registersOfLightPart(const Work &work) {
  return work.sharesLaunch ? kUsualRegisters : 0;
}

/// Returns the C++ type of the elements of matrix tiles.
std::string tileElement(const Site &site);

/// Returns the size of a `SharedMatrix` of kernels/gpu/Tile.h.
int64_t sharedMatrixBytes(int64_t rows, int64_t columns, int64_t elementBytes);

/// Returns the size of a `SharedMatrix` whose elements are `tileElement(site)`.
int64_t tileBytes(const Site &site, int64_t rows, int64_t columns);

Status checkPowerOfTwo(std::string_view parameter, int64_t value, int64_t least, int64_t most);

/// Fails unless `value` equals `wanted`. The message names `parameter`, and ends with `reason`.
Status checkEqual(std::string_view parameter, int64_t value, int64_t wanted,
                  std::string_view reason);

/// The `reason` for `checkEqual` if changing a parameter in one kernel would make a row round
/// differently in steps of different sizes.
constexpr std::string_view kOrdersSums =
    "it decides the order of a sum, which must be the same in every decode entry";

} // namespace ds4::codegen
