// The raw input that tasks take.

/** Decoded pixels, row by row, with 1 (grey), 2 (grey and alpha), 3 (RGB) or 4 (RGBA) bytes for each. */
export interface Pixels {
  data: Uint8Array | Uint8ClampedArray;
  width: number;
  height: number;
  /** By default, what the length of `data` implies. */
  channels?: number;
}

/** The bytes of a file, such as a JPEG or a PNG, or decoded pixels. */
export type Picture = Uint8Array | ArrayBuffer | Pixels;

/** Decoded samples from -1 to 1, with an array for each channel or one for mono. */
export interface Samples {
  samples: Float32Array | readonly Float32Array[];
  sampleRate: number;
}

/** The bytes of a file, such as a WAV or an MP3, or decoded samples. A bare array is mono at the model's own rate. */
export type Sound = Uint8Array | ArrayBuffer | Samples | Float32Array;

export interface TaskOptions {
  signal?: AbortSignal;
}
