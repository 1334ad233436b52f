export { readAnswers } from './answers.js';
export { exact, expectClose, expectError } from './expect.js';
export { formatsOf } from './listing.js';
export { modelPath, root, temporaryFolder } from './paths.js';
export { runNode, runNodeWith } from './process.js';
