// Recommends items to visitors whose histories differ in length. The model's weights are random.
import { load, type Tensor } from 'libtorch-node';

type Ranking = { items: Tensor<'int64'>; scores: Tensor<'float32'> };
const model = await load<[Record<string, number[]>], Ranking>('.cache/real/recommender.pt');
// The histories differ in length, and the batcher still runs the requests together, without padding.
const batcher = model.batcher({ maxBatchSize: 64 });

async function recommend(user: number, history: number[], tags: number[]) {
  const { items } = await batcher.call({
    user: [user],
    hour: [20],
    history__values: history,
    history__offsets: [0, history.length],
    tags__values: tags,
    tags__offsets: [0, tags.length],
  });
  return `user ${user}: ${items.data.join(', ')}`;
}

const visits = Array.from({ length: 200 }, (_, user) => {
  const history = Array.from({ length: user % 12 }, (_, i) => user * 7 + i);
  return recommend(user, history, [user % 50]);
});
console.log((await Promise.all(visits)).slice(0, 3).join('\n'));

const { requests, modelCalls } = batcher.stats();
console.log(`${requests} requests took ${modelCalls} model calls`);
