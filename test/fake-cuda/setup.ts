import { fakeCudaEnvironment } from '../../scripts/fake-cuda.js';

/** Once, before the files that each need it start side by side. */
export function setup(): void {
  fakeCudaEnvironment();
}
