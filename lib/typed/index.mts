export type * from './index.js';
export { loadTyped, loadTypedSync } from './index.js';
