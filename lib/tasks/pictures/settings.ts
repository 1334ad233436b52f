// A file's settings for pictures, where they can be trusted.
import type { ImageSettings } from '../../formats/manifest/image.js';
import type { Model } from '../../model/model.js';
import { TorchError } from '../../support/errors.js';
import { exportAgain, oncePerModel } from '../common/task.js';

const keepsShape = ({ resize }: ImageSettings) => 'shortestEdge' in resize;
const stretches = (settings: ImageSettings) => !keepsShape(settings);
/** ConvNeXt's processor stretches pictures only from this size on. */
const likeConvNext = (settings: ImageSettings) => keepsShape(settings) || (settings.crop?.height ?? 0) >= 384;

/**
 * Version 1 of the manifest guessed its settings from JSON, and did not name the processor. The guess is right for
 * these architectures, provided that it resizes as their processor does. Each is told by the name of its submodule.
 */
const GUESSED_RIGHT: Record<string, (settings: ImageSettings) => boolean> = {
  beit: stretches,
  bit: keepsShape,
  convnext: likeConvNext,
  convnextv2: likeConvNext,
  deit: stretches,
  dinov2: keepsShape,
  mobilenet_v1: keepsShape,
  mobilenet_v2: keepsShape,
  regnet: likeConvNext,
  resnet: likeConvNext,
  swin: stretches,
  swinv2: stretches,
  timm_model: keepsShape,
  vit: stretches,
};

function fromGuess(model: Model, settings: ImageSettings): ImageSettings {
  const { submodules } = model.describe();
  const architecture = Object.keys(GUESSED_RIGHT).find((name) => submodules.includes(`model.${name}`));
  if (!architecture || !GUESSED_RIGHT[architecture]?.(settings)) {
    throw exportAgain('for certain how its pictures are prepared');
  }
  return { ...settings, cropRounding: architecture === 'timm_model' ? 'even' : 'down' };
}

export const imageSettings = oncePerModel((model): ImageSettings => {
  const settings = model.manifest.get('image');
  if (!settings) throw exportAgain('how its pictures are prepared');
  if (settings.mean.length !== 3) {
    const problem = `Pictures are read as RGB, and this model does not take 3 channels but ${settings.mean.length}.`;
    throw new TorchError('ERR_TORCH_ARGUMENT', `${problem} Call forward with a tensor, as from imageTensor.`);
  }
  // A manifest without a source was written by hand, and is taken at its word.
  return settings.processor || !model.manifest.get('source') ? settings : fromGuess(model, settings);
});
