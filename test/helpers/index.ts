export { readAnswers } from './answers.js';
export { exact, expectClose, expectError } from './expect.js';
export { modelPath, root, temporaryFolder } from './paths.js';
export { runNode, runNodeWith } from './process.js';
