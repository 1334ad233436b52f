"""transformers' `generate`, taking turns as bench/sides/generate.ts does. Several prompts are one left-padded batch."""

import json
import sys
import time

import torch
from transformers import AutoModelForCausalLM

if __name__ == "__main__":
    model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
    model.generation_config.eos_token_id = None
    for line in sys.stdin:
        workload = json.loads(line)["workload"]
        prompts, count = workload["inputs"], workload["tokens"]
        longest = max(map(len, prompts))
        ids = torch.tensor([[0] * (longest - len(each)) + each for each in prompts])
        mask = torch.tensor([[0] * (longest - len(each)) + [1] * len(each) for each in prompts])
        start = time.perf_counter()
        with torch.inference_mode():
            made = model.generate(ids, attention_mask=mask, max_new_tokens=count, do_sample=False, pad_token_id=0)
        milliseconds = 1000 * (time.perf_counter() - start) / (count * len(prompts))
        print(json.dumps({"milliseconds": milliseconds, "sample": made[:, longest:].flatten().tolist()}), flush=True)
