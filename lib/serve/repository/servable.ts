import type { InferRequest, InferResponse, TensorMetadata } from '../protocol/messages.js';
import type { VersionSource } from './sources.js';
import type { Statistics } from './statistics.js';

/** One version of something that answers inference requests. The service and its transports know no more than this. */
export interface Servable {
  readonly name: string;
  readonly version: string;
  readonly source: VersionSource;
  readonly platform: string;
  readonly inputs: readonly TensorMetadata[];
  readonly outputs: readonly TensorMetadata[];
  readonly statistics: Statistics;
  /** The device of each copy that is loaded. */
  readonly devices: readonly string[];
  readonly stateful: boolean;
  readonly lostDevice: string | undefined;
  /** Lets a transport refuse a request before it has read or decoded it. */
  readonly isFull: boolean;
  /** The request is accepted when this returns, so a version that is then retired still answers it. */
  infer(request: InferRequest, signal: AbortSignal): Promise<InferResponse>;
  /** Resolves when the accepted requests are answered. */
  close(): Promise<void>;
}
