import { fakeCudaEnvironment } from '../../scripts/fake-cuda.js';

/** The processes that run the tests inherit this, and so do theirs. */
export function setup(): void {
  Object.assign(process.env, fakeCudaEnvironment());
}
