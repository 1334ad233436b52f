/** As `sound` in models/tasks/transcriber.py. */
export function sound(length: number, seed: number): Float32Array {
  return new Float32Array(length).map((_, index) => {
    const note = (Math.floor(index / 4000) + seed) ** 2;
    return Math.sin(index * (0.05 + (note % 23) / 9)) * 0.5 ** (1 + (note % 7));
  });
}

/** A mono WAV file of 32-bit floats. */
export function wavFile(samples: Float32Array, rate = 16_000): Buffer {
  const header = Buffer.from('RIFF....WAVEfmt \x10\0\0\0\x03\0\x01\0........\x04\0\x20\0data....', 'latin1');
  header.writeUInt32LE(36 + samples.byteLength, 4);
  header.writeUInt32LE(rate, 24);
  header.writeUInt32LE(4 * rate, 28);
  header.writeUInt32LE(samples.byteLength, 40);
  return Buffer.concat([header, new Uint8Array(samples.buffer)]);
}
