// Which ATen operators `ops` offers, and which of them are methods of Tensor too.

/** The common ones. A name that is added here stays for good. */
export const METHODS =
  `abs add all amax amin any argmax argmin argsort ceil chunk clamp clone cos cumsum div eq exp expand
  flatten flip floor gather ge gt index_select isfinite isnan le log log_softmax logical_and logical_not logical_or
  logsumexp lt masked_fill masked_select matmul max mean min mul narrow ne neg nonzero norm pad permute pow prod relu
  repeat reshape round rsqrt select sigmoid sin slice softmax sort split sqrt squeeze std sub sum t tanh topk transpose
  unbind unflatten unsqueeze var view where`.split(/\s+/);

/** By the reason. `npm run test:fuzz` tries every other operator with hostile arguments. */
const WITHHELD: Record<string, RegExp> = {
  'is private, and trusts that its public caller checked the arguments': /^_|__|^native_|^unsafe_|_unsafe$|^sym_/,
  'is a step of autograd, which trusts the forward step': /backward|_jvp$|^retain|^(is_leaf|output_nr|data|version)$/,
  "is one back end's own kernel":
    /^(mkldnn|cudnn|miopen|fbgemm|mps|thnn|slow_conv|conv_depthwise|batch_norm_)|_overrideable$|_forward$/,
  'addresses memory directly':
    /^(as_strided|set|resize|empty_strided|new_empty_strided|empty_permuted|slice_inverse|copy|pin_memory|is_pinned|is_set_to|storage_offset|stride)(_|$)/,
  'works on a layout that JavaScript cannot hold':
    /sparse|nested|mkldnn|quantize|^q_|^qscheme|qparams|^int_repr|coalesce|(^|_)(c?row|c?col)_indices|^(indices|values)(_copy)?$|^(hspmm|smm|sspaddmm|to_padded_tensor|to_dense|dense_dim)$/,
  'touches files or the process': /^(from_file|record_stream|fused_moving_avg_obs_fake_quant)$/,
  'asks or changes what no tensor here has':
    /^(is_(conj|contiguous|distributed|inference|neg|vulkan_available)|get_device|get_gradients|chalf|lift\w*|(un)?flatten_dense_tensors)$/,
  'gives a dtype as a number': /^(promote_types|result_type)$/,
  'works on named axes': /^(align_|refine_names|rename)/,
  'reads or writes out of bounds when its arguments disagree':
    /^(embedding_bag|lstm|gru|rnn_relu|rnn_tanh|ctc_loss|segment_reduce|fractional_max_pool.d|lu_unpack|(linalg_)?(lu|ldl)_solve)$/,
  'is deprecated, and can divide by zero': /^range$/,
};

export function isOffered(name: string): boolean {
  return !name.endsWith('_') && !Object.values(WITHHELD).some((pattern) => pattern.test(name));
}
