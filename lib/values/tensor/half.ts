/** The two 16-bit float formats differ only in how they share 15 bits between exponent and fraction. */
function halfFormat(fractionBits: number) {
  const unit = 2 ** fractionBits;
  const topExponent = 2 ** (15 - fractionBits) - 1;
  const bias = (topExponent - 1) / 2;
  const infinity = topExponent * unit;
  const single = new Float32Array(1);
  const singleBits = new Uint32Array(single.buffer);

  return {
    decode(bits: number): number {
      const sign = bits & 0x8000 ? -1 : 1;
      const exponent = (bits & 0x7fff) >> fractionBits;
      const fraction = bits & (unit - 1);
      if (exponent === topExponent) return fraction === 0 ? sign * Infinity : NaN;
      return sign * (exponent === 0 ? fraction : unit + fraction) * 2 ** (Math.max(exponent, 1) - bias - fractionBits);
    },

    /** Rounds through float32 and then to the nearest even, as PyTorch does. */
    encode(value: number): number {
      if (Number.isNaN(value)) return infinity + unit / 2;
      single[0] = value;
      const bits = singleBits[0] as number;
      const exponent = Math.max(((bits >>> 23) & 0xff) - 127, 1 - bias);
      const scaled = Math.abs(single[0]) * 2 ** (fractionBits - exponent);
      let steps = Math.round(scaled);
      if (steps - scaled === 0.5 && steps % 2 === 1) steps--;
      return ((bits >>> 16) & 0x8000) | Math.min((exponent + bias - 1) * unit + steps, infinity);
    },
  };
}

export const HALF = { float16: halfFormat(10), bfloat16: halfFormat(7) };
