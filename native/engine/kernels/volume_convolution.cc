#include "engine/kernels/volume_convolution.h"

#include <algorithm>
#include <utility>

namespace ltn {
namespace {

// Slices are gathered this many numbers at a time, so that the copy stays small however deep the volume is.
constexpr int64_t kMaxGatheredNumbers = 1 << 20;

class Volumes : public Layer {
 public:
  Volumes(PackedConvolution::Definition planar, std::unique_ptr<ConvolutionMethod> method, Epilogue epilogue)
      : inputs_(planar.inputs() / planar.depth->size),
        outputs_(planar.outputs()),
        depth_(*planar.depth),
        planar_(std::move(planar)),
        method_(std::move(method)),
        epilogue_(std::move(epilogue)) {
    planar_.weight.reset();
  }

  Independence IndependentParts() const override { return {Independence::kSamples, true, 5}; }

  at::Tensor Apply(const at::Tensor& input, at::Tensor other) override {
    const std::optional<at::DimVector> sizes = SizesFor(input);
    if (!sizes) return epilogue_.Apply(ByLibTorch(input), std::move(other));
    const bool fuses = !other.defined() || (IsPlainFloat(other) && other.sizes() == at::IntArrayRef(*sizes));
    const StridedMatrix second = fuses && other.defined() ? AsMatrix(other, ChannelsLast(5)) : StridedMatrix();
    at::Tensor output = NewFloats(*sizes, ChannelsLast(5));
    float* data = output.mutable_data_ptr<float>();
    const Destination whole =
        fuses ? epilogue_.Into(data, outputs_, second) : Destination{data, outputs_, nullptr, FloatsOf(planar_.bias)};
    const Sides sides{output.size(3), output.size(4)};
    const int64_t slices = output.size(0) * output.size(2);
    const int64_t numbers = inputs_ * depth_.size * input.size(3) * input.size(4);
    const int64_t step = std::max<int64_t>(kMaxGatheredNumbers / numbers, 1);
    for (int64_t first = 0; first < slices; first += step) {
      const Destination part = Shifted(whole, first * sides.height * sides.width, 0);
      method_->Run(Gather(input, first, std::min(step, slices - first), output.size(2)), sides, part);
    }
    return fuses ? output : epilogue_.Apply(std::move(output), std::move(other));
  }

 private:
  std::optional<at::DimVector> SizesFor(const at::Tensor& input) const {
    if (!HasFloats(input) || input.dim() != 5 || input.size(1) != inputs_ ||
        std::ranges::max(input.sizes()) > INT32_MAX)
      return std::nullopt;
    at::DimVector sizes{input.size(0), outputs_};
    for (const WindowAxis& axis : {depth_, planar_.window.down, planar_.window.across}) {
      const int64_t room = input.size(sizes.size()) + 2 * axis.padding - axis.dilation * (axis.size - 1) - 1;
      if (room < 0) return std::nullopt;
      sizes.push_back(room / axis.stride + 1);
    }
    return sizes;
  }

  // The images for `count` slices of the result, which are numbered through all samples.
  at::Tensor Gather(const at::Tensor& input, int64_t first, int64_t count, int64_t slices_of_sample) const {
    at::Tensor images = NewFloats({count, inputs_ * depth_.size, input.size(3), input.size(4)}, ChannelsLast(4));
    Copies copies;
    for (int64_t index = 0; index < count; ++index) {
      const int64_t sample = (first + index) / slices_of_sample, slice = (first + index) % slices_of_sample;
      const View image = View(images).Narrowed(0, index, 1).Unflattened(1, depth_.size);
      for (int64_t tap = 0; tap < depth_.size; ++tap) {
        const int64_t at = slice * depth_.stride + tap * depth_.dilation - depth_.padding;
        const View to = image.Narrowed(2, tap, 1);
        at >= 0 && at < input.size(2) ? copies.Add(to, View(input).Narrowed(0, sample, 1).Narrowed(2, at, 1))
                                      : copies.Fill(to, 0);
      }
    }
    std::move(copies).Run();
    return images;
  }

  at::Tensor ByLibTorch(const at::Tensor& input) const {
    const auto each = [&](int64_t WindowAxis::* part) {
      return at::DimVector{depth_.*part, planar_.window.down.*part, planar_.window.across.*part};
    };
    return at::conv3d(ToRowMajor(input), ToRowMajor(method_->Weight()).unflatten(1, {-1, depth_.size}), planar_.bias,
                      each(&WindowAxis::stride), each(&WindowAxis::padding), each(&WindowAxis::dilation),
                      planar_.groups);
  }

  const int64_t inputs_;
  const int64_t outputs_;
  const WindowAxis depth_;
  // The weight is cleared here, because `method_` holds it.
  PackedConvolution::Definition planar_;
  const std::unique_ptr<ConvolutionMethod> method_;
  const Epilogue epilogue_;
};

}  // namespace

std::unique_ptr<Layer> VolumeConvolution(PackedConvolution::Definition planar,
                                         std::unique_ptr<ConvolutionMethod> method, Epilogue epilogue) {
  return std::make_unique<Volumes>(std::move(planar), std::move(method), std::move(epilogue));
}

}  // namespace ltn
